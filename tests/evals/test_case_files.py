import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import ReadOptions
from agent_self_improvement.evals.formats.case_files import FileCaseReader
from agent_self_improvement.testing import call
from agent_self_improvement.testing.suites import CaseReaderContract
from tests.helpers.errors import raises_code

CLEAN = [("Où, donc?", "007"), ("Second", "NA")]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def cases(content, name="cases.csv", **options):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return FileCaseReader().read(folder / name, ReadOptions(**options)).cases

    return cases


class TestFileCaseReader(CaseReaderContract):
    @pytest.fixture
    def reader(self):
        return FileCaseReader()


@pytest.mark.parametrize(
    "text",
    [
        'input,expected\n"Où, donc?",007\nSecond,NA\n',
        "input;expected\r\nOù, donc?;007\r\nSecond;NA\r\n",
        "input\texpected\rOù, donc?\t007\rSecond\tNA",
        "input|expected\nOù, donc?|007\nSecond|NA",
        "\ufeffsep=;\nINPUT;Expected\nOù, donc?;007\nSecond;NA\n",
        "Our tickets, March\nText\n\nQuestion;Answer;;\n;;;\nOù, donc?;007;;\n\nSecond;NA\n",
        '```csv\ninput,expected\n"Où, donc?",007\nSecond,NA\n```\n',
        'input, expected\n"Où, donc?", 007\nSecond, NA\n',
        ',Expected Output,text\n0,007,"Où, donc?"\n1,NA,Second\n',
        'input,expected\n"Où, donc?",007\ninput,expected\nSecond,NA\n',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, text):
    assert [(case.input, case.expected) for case in read(text, "cases.txt")] == CLEAN


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_until_it_is_named(read, encoding):
    content = "input;expected\nOù, donc?;007\nSecond;NA\n".encode(encoding)
    with pytest.raises(InputError, match="`encoding=`"):
        read(content)
    assert [(case.input, case.expected) for case in read(content, encoding=encoding)] == CLEAN


def test_a_column_that_is_missing_or_ambiguous_is_refused(read):
    with raises_code("missing_column", role="input", match="'ticket', 'team'"):
        read(b"ticket,team\nHi,x\n")
    with raises_code("missing_column", role="expected"):
        read(b"input,team\nHi,x\n")
    with raises_code("ambiguous_column", columns=["text", "question"]):
        read(b"text,question,label\na,b,c\n")


@pytest.mark.parametrize("name", ["must_not_cal", "Must Calls", "expected_call", "call_ordr"])
def test_a_misspelt_check_is_not_taken_for_a_variable(read, name):
    with raises_code("ambiguous_column", columns=[name]):
        read(f"input,expected,{name}\na,b,refund\n".encode())
    assert read(b"input,expected,must_pay\na,b,9\n")[0].variables == {"must_pay": "9"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "", "no case"),
        ("a.csv", "input,expected\n", "no case"),
        ("a.csv", "input,Input,expected\na,b,c\n", "twice"),
        ("a.csv", 'input,expected\n"two\nlines",x\nHi, there,x\n', "line 4 has 3 cells"),
        ("a.csv", 'input,expected\n"never closed,x\nHi,x\n', "line 2 cannot be read"),
        ("a.csv", "input,,expected\nHi,lost,x\n", "no heading"),
        ("a.csv", "input,expected,golden\nHi,x,maybe\n", "line 2, column 'golden'"),
        ("a.csv", "input,expected,history\nHi,x,[oops\n", "line 2, column 'history'"),
        ("a.csv", "input,expected\n" + "x" * 1_000_001 + ",y\n", "line 2"),
        ("a.xlsx", "PK", "not a workbook"),
        ("a.jsonl", '{"input": "a"}\n\n{"input": \n', "line 3 is not JSON"),
        ("a.jsonl", '["a"]\n', "line 1 is not a JSON object"),
        ("a.jsonl", '{"input": "\\ud800"}\n', "line 1"),
        ("a.jsonl", '{"input": "a", "expected": [{"name": null, "arguments": {}}]}', "line 1.*each call"),
        ("a.jsonl", '{"input": NaN, "expected": "a"}', "line 1 has no input"),
        ("a.jsonl", "[" * 100_000, "too deep"),
        ("a.jsonl", '{"input": "a", "expected": ' + "[" * 400 + "]" * 400 + "}", "line 1"),
        ("a.jsonl", '{"input": "a", "tool_results": [{"result": 1}]}', "line 1.*name"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_refused_with_its_cause(read, name, text, message):
    with pytest.raises(InputError, match=message):
        read(text, name)


def test_columns_can_be_named_and_the_others_are_variables(read):
    (case,) = read("Ticket,Team,input,plan\nHi,billing,other,pro\n", input="ticket", expected="TEAM")
    assert (case.input, case.expected, case.variables) == ("Hi", "billing", {"input": "other", "plan": "pro"})
    assert read("input,plan\nHi,pro\n", expected="")[0].expected is None


def test_every_part_of_a_case_reads_the_same_from_csv_and_jsonl(read):
    row = {
        "input": "Refund it",
        "expected": [{"name": "refund", "arguments": {"order": 7}}],
        "variables": {"plan": "pro"},
        "history": [{"role": "user", "content": "Order 7 broke"}, {"role": "assistant", "content": "Sorry"}],
        "tool_results": [{"name": "refund", "arguments": {"order": 7}, "result": {"ok": True}}],
        "tags": ["Safety", "money"],
        "golden": True,
    }
    sheet = io.StringIO()
    csv.writer(sheet).writerows(
        [row, [value if isinstance(value, str) else json.dumps(value) for value in row.values()]]
    )
    (case,) = read(json.dumps(row), "a.jsonl")
    assert (case,) == read(sheet.getvalue()) == read(json.dumps([row], indent=2), "a.json")
    assert (case.expected, case.expected_calls) == (None, (call("refund", order=7),))
    assert (case.tags, case.golden, case.variables) == (("money", "safety"), True, {"plan": "pro"})
    assert ([turn.text for turn in case.history], case.recordings[0].result) == (
        ["Order 7 broke", "Sorry"],
        {"ok": True},
    )


def test_calls_copied_from_a_log_may_carry_other_keys(read):
    (case,) = read('{"input": "a", "expected": [{"id": "c1", "name": " f", "arguments": "{\\"n\\": 1}"}]}', "a.jsonl")
    assert case.expected_calls == (call("f", n=1),)


def test_an_empty_list_means_no_call_only_beside_calls(read):
    calls, nothing = (
        '{"input": "a", "expected": [{"name": "f", "arguments": {}}]}\n',
        '{"input": "b", "expected": []}\n',
    )
    assert read(calls + nothing, "a.jsonl")[1].expected_calls == ()
    assert read(nothing, "a.jsonl")[0].expected == []


cells = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\r"), min_size=1).filter(str.strip)


@given(rows=st.lists(st.tuples(cells, cells), min_size=1, max_size=5), separator=st.sampled_from(",;\t|"))
def test_whatever_a_spreadsheet_writes_reads_back_the_same(read, rows, separator):
    sheet = io.StringIO()
    csv.writer(sheet, delimiter=separator).writerows([("input", "expected"), *rows])
    assert [(case.input, case.expected) for case in read(sheet.getvalue())] == rows


@given(text=st.text('input,expcd;"\n {}[]:1', max_size=60), name=st.sampled_from(["a.csv", "a.jsonl", "a.json"]))
def test_any_text_gives_cases_or_an_input_error(read, text, name):
    try:
        assert all(case.input.strip() for case in read("input,expected\n" * (name == "a.csv") + text, name))
    except InputError as error:
        assert name in str(error)


@pytest.mark.parametrize(
    ("expected", "current", "suggested"),
    [
        ("billing", "exact", None),
        ("12.5", "exact", "number"),
        ({"a": 1}, "exact", "json"),
        ([{"name": "f", "arguments": {}}], "exact", "calls"),
        ("A long answer, of the kind that no model would ever repeat word for word.", "exact", "judge"),
        ("billing", "json", "exact"),
        ("12.5", "mine:score", None),
    ],
)
def test_a_scorer_is_suggested_only_when_the_current_one_does_not_suit(expected, current, suggested):
    reader = FileCaseReader()
    assert reader.suggest_scorer(reader.read([{"input": "a", "expected": expected}]).cases, current) == suggested
