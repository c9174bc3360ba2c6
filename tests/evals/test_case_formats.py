"""Workbooks, chat logs, promptfoo's files, and what `cases export` writes."""

import csv
import datetime
import json
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_self_improvement.composition_root import create_runtime_family
from agent_self_improvement.contracts.cases import CaseContent
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import ReadOptions
from agent_self_improvement.testing import call
from tests.helpers.errors import raises_code

READER = create_runtime_family("default").evaluation_factory.create_case_reader()
SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".json")
REFUND = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": '{"order": 7}'}}
TOOL_CHAT = {
    "messages": [
        {"role": "system", "content": "The shop."},
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": None, "tool_calls": [REFUND | {"id": "c0"}]},
        {"role": "tool", "tool_call_id": "c0", "content": "no"},
        {"role": "user", "content": [{"type": "text", "text": "Refund 7"}]},
        {"role": "assistant", "tool_calls": [REFUND]},
        {"role": "tool", "tool_call_id": "c1", "content": "done"},
        {"role": "assistant", "content": "Refunded.", "weight": 1},
    ],
    "tools": [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}],
}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append([cell[0] if isinstance(cell, tuple) else cell for cell in row])
            for column, cell in enumerate(row, 1):
                if isinstance(cell, tuple):
                    sheet.cell(sheet.max_row, column).number_format = cell[1]
    book.save(path)
    return path


def pairs(path, **options):
    return [(case.input, case.expected) for case in READER.read(path, ReadOptions(**options)).cases]


def test_a_workbook_reads_as_it_was_typed(tmp_path):
    typed = {
        "007": (7, "000"),
        "1.50": (1.5, "0.00"),
        "1.505": (1.505, "0.00"),
        "15%": (0.15, "0%"),
        "NA": "NA",
        "3": 3.0,
    }
    typed |= {
        "0.3": 0.1 + 0.2,
        "-0.00001": -1e-5,
        "TRUE": True,
        "2026-02-01": datetime.date(2026, 2, 1),
        "1234.50": (1234.5, '"$"#,##0.00_);[Red]0'),
        "02134-0001": (21340001, "00000\\-0000"),
    }
    rows = [["Our cases"], [], [None, "QUESTION", "Answer"], *([None, text, cell] for text, cell in typed.items()), []]
    assert pairs(workbook(tmp_path / "a.XLSX", Notes=[["Read me"]], Cases=rows)) == [(text, text) for text in typed]


def test_a_workbook_names_the_sheet_and_the_row_at_fault(tmp_path):
    header = ["input", "expected"]
    path = workbook(tmp_path / "a.xlsx", Old=[header, ["a", "1"]], New=[header, ["b", "2"], [None, "3"]])
    with raises_code("ambiguous_sheet", sheets=["Old", "New"]):
        pairs(path)
    with pytest.raises(InputError, match="sheet 'New', row 3 has no input"):
        pairs(path, sheet="new")
    assert pairs(path, sheet="Old") == [("a", "1")]


def test_a_workbook_that_is_huge_or_damaged_is_refused(tmp_path):
    with zipfile.ZipFile(
        path := workbook(tmp_path / "a.xlsx", Cases=[["input"]]), "a", zipfile.ZIP_DEFLATED
    ) as archive:
        archive.writestr("xl/padding.xml", bytes(30_000_000))
    with pytest.raises(InputError, match="unpacks to 30 MB"):
        pairs(path)
    path.write_text("input,expected\na,b\n")
    with raises_code("damaged_file"):
        pairs(path)


def test_a_line_end_in_a_cell_stays_as_typed(tmp_path):
    (tmp_path / "a.csv").write_bytes(b'sep=;\r\ninput;expected\r\n"One\r\ntwo";"a\nb"\r\n')
    assert pairs(tmp_path / "a.csv") == [("One\r\ntwo", "a\nb")]


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ('{"cases": [{"Question": "a", "Ground Truth": 1.50}]}', ("a", "1.50")),
        ('{"input": {"0": "a"}, "expected": {"0": 7}}', ("a", "7")),
        ('{"input": ["a"], "expected": ["b"]}', ("a", "b")),
        ('[{"text": "a", "category": "x"}]', ("a", "x")),
        ('[{"text": "a", "category": "x", "label": "y"}]', ("a", "y")),
        ('[{"conversations": [{"from": "human", "value": "a"}, {"from": "gpt", "value": "b"}]}]', ("a", "b")),
        ('[{"messages": [{"role": "Customer", "content": "a"}, {"role": "Bot", "content": "b"}]}]', ("a", "b")),
    ],
)
def test_other_usual_shapes_of_json(tmp_path, text, read):
    (tmp_path / "a.json").write_text(text)
    assert pairs(tmp_path / "a.json") == [read]


@pytest.mark.parametrize(
    ("text", "options", "inputs"),
    [
        ("text,team\nhello,sales\nquestion,answer\n", {"expected": "team"}, ["hello", "question"]),
        ('input\nfirst\n"Question, please"\nQuestion\n', {"expected": ""}, ["first", "Question, please", "Question"]),
        ('input,expected\n"A\n| question | answer | tags |",b\n', {}, ["A\n| question | answer | tags |"]),
        ("Question\ninput,expected\na,b\n", {}, ["a"]),
        ('messages\n"[{""role"": ""user"", ""content"": ""Hi""}]"\n', {}, ["Hi"]),
    ],
)
def test_no_row_of_data_is_taken_for_the_header(tmp_path, text, options, inputs):
    (tmp_path / "a.csv").write_text(text)
    assert [text for text, _ in pairs(tmp_path / "a.csv", **options)] == inputs


@pytest.mark.parametrize(
    "text", ["tool-call-f1:a", "similar:cosine(0.8):hi", "contains: {{ q | upper }}", "regex:(", "file://a.js"]
)
def test_an_assertion_that_is_not_understood_is_named_and_not_guessed_at(text):
    read = READER.read([{"q": "Hello", "__expected": text}])
    assert (read.cases[0].wanted, text in read.notes[0]) == ("", True)


def test_a_case_that_could_not_be_read_back_is_refused(tmp_path):
    (tmp_path / "a.jsonl").write_text(f'{{"input": "a", "expected": {"[" * 150}{"]" * 150}}}')
    with pytest.raises(InputError, match=r"line 1.*nested"):
        pairs(tmp_path / "a.jsonl")


def test_a_chat_gives_its_turns_its_calls_and_its_answer(make_agent, tmp_path):
    own = {"messages": [{"role": "system", "content": "Ours."}, *TOOL_CHAT["messages"][4::3]]}
    (tmp_path / "a.jsonl").write_text(f"{json.dumps(TOOL_CHAT)}\r\n{json.dumps(own)}\r\n")

    def refunds(request):
        return "Refunded." if request.messages[-1].text == "done" or not request.tools else call("refund", order=7)

    agent = make_agent("Ours.\n", script=refunds, scorer="calls")
    agent.cases.add(tmp_path / "a.jsonl")
    plain, full = sorted(agent.cases.list(), key=lambda case: len(case.history))
    assert (plain.input, plain.expected, plain.brief) == ("Refund 7", "Refunded.", None)
    assert (full.brief.system, full.wanted, full.recordings[0].result) == (
        "The shop.",
        "refund(order=7); Refunded.",
        "done",
    )
    assert ([turn.role for turn in full.history], agent.eval().score) == (["user", "assistant", "tool"], 1)


PROMPTFOO = """topic,__expected1,__expected2,__metadata:area,__metadata:tags[],__description
rivers,icontains: WATER,llm-rubric:It is about {{topic}},earth,"wet,blue\\,green",First
hills,"not-contains-any: water, sea",fn:process.exit(),,,
prices,cost,,,,
lists,is-json,regex:^\\[,,,
code,python: open('x'),javascript: 1,,,
"""


def test_promptfoos_assertions_are_run_or_named(make_agent, tmp_path):
    def script(request):
        if "You grade" in request.messages[0].text:
            return json.dumps({"verdict": "pass" if "about rivers" in request.messages[0].text else "fail"})
        return {"prices": "Cost", "lists": "[1]"}.get(request.messages[-1].text, "Some water")

    (tmp_path / "tests.csv").write_text(PROMPTFOO)
    imported = (agent := make_agent(script=script)).cases.add(tmp_path / "tests.csv")
    assert [note.partition("`")[2] for note in imported.notes] == [
        "fn:process.exit()` (line 3).",
        "python: open('x')` (line 6).",
        "javascript: 1` (line 6).",
    ]
    results = {graded.case.input: graded for graded in agent.eval().results}
    assert {text: it.evaluation.score for text, it in results.items()} == {
        "rivers": 1,
        "hills": 0,
        "prices": 1,
        "lists": 1,
        "code": None,
    }
    assert results["rivers"].case.tags == ("area:earth", "blue,green", "wet")


AWKWARD = [
    "=1+1",
    " +cmd",
    "-5",
    "-A1",
    "@SUM(1)",
    "\t=1",
    "'=1",
    "007",
    "a\r\nb",
    "a\0",
    "_x000D_",
    "#N/A",
    '"q"',
    "a;=1",
    "1e5",
]
TEXTS = st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8"), min_size=1).filter(str.strip)
VALUES = TEXTS | st.integers(-9, 9) | st.dictionaries(TEXTS, TEXTS | st.none(), max_size=2)


@pytest.mark.parametrize("suffix", SUFFIXES)
@given(
    st.lists(
        st.builds(
            CaseContent,
            input=TEXTS,
            expected=VALUES,
            variables=st.dictionaries(TEXTS, VALUES, max_size=2),
            rubric=st.none() | TEXTS,
            golden=st.booleans(),
        ),
        min_size=1,
        max_size=4,
    )
)
def test_an_export_reads_back_the_same(tmp_path_factory, suffix, cases):
    READER.write(cases, path := tmp_path_factory.getbasetemp() / f"cases{suffix}")
    assert list(READER.read(path).cases) == cases


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_part_of_a_case_is_exported(tmp_path, suffix):
    (tmp_path / "tests.csv").write_text(PROMPTFOO)
    cases = [*READER.read([TOOL_CHAT]).cases, *READER.read(tmp_path / "tests.csv").cases]
    READER.write(cases, tmp_path / f"out{suffix}")
    assert list(READER.read(tmp_path / f"out{suffix}").cases) == cases


def test_no_exported_cell_is_a_formula(tmp_path):
    cases = [CaseContent(input=text, expected=text, tags=("=x",), conversation="=y") for text in AWKWARD]
    for suffix in (".csv", ".xlsx"):
        READER.write(cases, tmp_path / f"out{suffix}")
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8-sig") as file:
        assert {cell for row in csv.reader(file) for cell in row if cell.lstrip().startswith(tuple("=+-@"))} == {"-5"}
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert {cell.data_type for row in sheet.iter_rows() for cell in row if cell.value} == {"s"}
