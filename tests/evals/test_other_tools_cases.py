"""LangSmith's and promptfoo's files, lists of answers and of turns, and workbooks of every kind."""

import datetime
import json
import zipfile

import openpyxl
import pytest
import xlwt
import yaml
from hypothesis import given
from hypothesis import strategies as st

from agent_self_improvement.composition_root import create_runtime_family
from agent_self_improvement.contracts.cases import CaseContent
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import ReadOptions
from agent_self_improvement.evals import evaluator
from agent_self_improvement.testing import call
from tests.helpers.errors import raises_code

READER = create_runtime_family("default").evaluation_factory.create_case_reader()
EXAMPLE = {"inputs": {"question": "Which river?", "city": "Porto"}, "outputs": {"answer": "Douro", "sources": ["a"]}}


@pytest.fixture
def read(tmp_path):
    def cases(name, content, **options):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return READER.read(tmp_path / name, ReadOptions(**options)).cases

    return cases


def replying(replies):
    return lambda request: replies[request.messages[-1].text]


@pytest.mark.parametrize(
    ("scorer", "row", "replies"),
    [
        ("exact", {"inputs": {"question": "River?"}, "outputs": {"answer": "Douro"}}, {"River?": "Douro"}),
        ("json", {"inputs": {"q": "Who?"}, "outputs": {"name": "Mira"}}, {"Who?": '{"name": "Mira"}'}),
        ("json", {"inputs": {"q": "Who?"}, "outputs": {"output": {"name": "Mira"}}}, {"Who?": '{"name": "Mira"}'}),
        ("contains", {"input": "Capital?", "expected": ["Prague", "Praha"]}, {"Capital?": "It is Praha."}),
        ("exact", {"input": ["First?", "Last?"], "ground_truth": ["Jan", "Dec"]}, {"First?": "Jan", "Last?": "Dec"}),
        ("json", {"input": ["b", "a"], "expected": ["a", "b"]}, {'["b", "a"]': '["a", "b"]'}),
        ("exact", {"vars": {"q": "Fruit?"}, "assert": [{"type": "icontains", "value": "lemon"}]}, {"Fruit?": "Lemon."}),
    ],
)
def test_the_question_is_asked_and_the_right_reply_scores(make_agent, scorer, row, replies):
    card = make_agent(script=replying(replies), scorer=scorer).eval([row])
    assert (card.score, [result.case.input for result in card.results]) == (1, [*replies])


def test_a_score_from_an_earlier_scorer_is_not_reused(make_agent, monkeypatch):
    agent, cases = make_agent(script=lambda request: "4", scorer="number"), [{"input": "Sum?", "expected": "-4"}]
    with monkeypatch.context() as earlier:
        earlier.setattr(evaluator, "SCORING_REVISION", 1)
        before = agent.eval(cases).results[0].evaluation.id
        assert agent.eval(cases).results[0].evaluation.id == before
    assert agent.eval(cases).results[0].evaluation.id != before


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", EXAMPLE | {"id": "1", "created_at": "2026", "metadata": None}),
        ("a.json", {"examples": [EXAMPLE]}),
        ("a.json", [{"inputs": EXAMPLE["inputs"], "reference_outputs": {"river": "Douro"}}]),
        ("a.yaml", yaml.safe_dump([EXAMPLE])),
        ("a.csv", "input_question,input_city,output_answer,output_sources\nWhich river?,Porto,Douro,a\n"),
        ("a.csv", "Rivers;March\ninput_question;input_city;output_river\nWhich river?;Porto;Douro\n"),
        ("a.csv", "inputs.question,inputs.city,outputs.answer,reference.answer\nWhich river?,Porto,Tagus,Douro\n"),
        ("a.csv", 'id;inputs;outputs\n7;{"question": "Which river?", "city": "Porto"};{"answer": "Douro"}\n'),
    ],
)
def test_each_of_langsmiths_exports_is_the_same_case(read, name, content):
    assert read(name, content) == (CaseContent(input="Which river?", expected="Douro", variables={"city": "Porto"}),)
    assert read(name, content, input="city")[0].variables == {"question": "Which river?"}


def test_which_keys_are_meant_can_be_chosen(read):
    row = {"inputs": {"x": "1", "y": "2"}, "outputs": {"sum": 3, "product": 2}, "metadata": {"dataset_split": ["a"]}}
    with raises_code("ambiguous_column", match="'x' and 'y'"):
        read("a.jsonl", row)
    (case,) = read("a.jsonl", row, input="y")
    assert (case.input, case.expected, case.tags) == ("2", row["outputs"], ("dataset_split:a",))
    (case,) = read("a.jsonl", row, input="inputs", expected="sum")
    assert (json.loads(case.input), case.expected) == (row["inputs"], 3)
    assert read("a.jsonl", '{"inputs": {"q": "Price?"}, "outputs": {"a": 1.50}}')[0].expected == "1.50"
    (case,) = read("a.jsonl", {"vars": {"a": "Hi", "b": "x"}, "expected": "y"}, input="a")
    assert case == CaseContent(input="Hi", expected="y", variables={"b": "x"})


def test_a_column_that_only_looks_nested_is_a_variable(read):
    (case,) = read("a.csv", "question,label,input_tokens,output_tokens\nHi,x,1,2\n")
    assert (case.expected, case.variables) == ("x", {"input_tokens": "1", "output_tokens": "2"})
    assert read("a.csv", "input_a,input_b,label\nHi,1,x\n", input="input_a")[0].variables == {"input_b": "1"}


@pytest.mark.parametrize(
    "turn",
    [
        lambda role, text: {"type": role, "data": {"content": text}},
        lambda role, text: {"type": role, "content": text},
        lambda role, text: {"lc": 1, "id": ["langchain", f"{role.title()}Message"], "kwargs": {"content": text}},
        lambda role, text: [role, text],
    ],
)
def test_langchains_messages_are_a_chat(read, turn):
    chat = [turn("human", "Hi"), turn("ai", "Hello"), turn("human", "River?")]
    rows = [
        {"inputs": {"messages": chat}, "outputs": {"messages": [*chat, turn("ai", "Douro")]}},
        {"inputs": {"input": chat}, "outputs": {"output": [turn("ai", "Douro")]}},
        {"inputs": {"question": "River?", "chat_history": chat[:2]}, "outputs": {"answer": "Douro"}},
    ]
    for (case,) in (read("a.jsonl", row) for row in rows):
        assert (case.input, case.expected, [it.text for it in case.history]) == ("River?", "Douro", ["Hi", "Hello"])


@pytest.mark.parametrize(
    ("name", "content", "scorer"),
    [
        ("a.jsonl", {"input": "Q", "expected": ["Prague", "Praha"]}, "f1"),
        ("a.jsonl", {"input": "Q", "ideal": ["Prague", "Praha"]}, "exact"),
        (
            "a.jsonl",
            {"question": "Q", "answers": {"text": ["Prague", "Praha", "Prague"], "answer_start": [1]}},
            "judge",
        ),
        ("a.jsonl", {"inputs": {"q": "Q"}, "outputs": {"answers": ["Prague", "Praha"]}}, "exact"),
        ("a.json", [{"input": "Q", "expected": ["Prague", "Praha"]}, {"input": "R", "expected": "Brno"}], "exact"),
        ("a.csv", "input;expected\nQ;['Prague', 'Praha']\n", "contains"),
    ],
)
def test_an_example_shows_only_the_first_of_several_answers(read, tmp_path, name, content, scorer):
    cases = read(name, content, scorer=scorer)
    assert (cases[0].expected, cases[0].alternatives, cases[0].wanted) == ("Prague", ("Praha",), "Prague or Praha")
    assert READER.revise(cases[0], "Brno").wanted == "Brno"
    cases = (*cases, CaseContent(input="List", expected=["egg", "soy"]))
    for suffix in (".jsonl", ".csv"):
        READER.write(cases, tmp_path / f"out{suffix}")
        assert READER.read(tmp_path / f"out{suffix}", ReadOptions(scorer=scorer)).cases == cases


@pytest.mark.parametrize("scorer", ["exact", "json", "judge", "mine:score"])
def test_a_list_that_may_be_one_answer_is_kept_whole(scorer):
    read = READER.read([{"input": "Allergens?", "expected": ["egg", "soy"]}], ReadOptions(scorer=scorer))
    assert (read.cases[0].expected, bool(read.notes)) == (["egg", "soy"], scorer == "exact")


@pytest.mark.parametrize(("scorer", "stored"), [("contains", "Prague"), ("json", ["Prague", "Praha"])])
def test_an_import_goes_by_the_agents_scorer(make_agent, scorer, stored):
    (agent := make_agent(scorer=scorer)).cases.add([{"input": "Capital?", "expected": ["Prague", "Praha"]}])
    assert [case.expected for case in agent.cases.list()] == [stored]


def test_a_list_of_calls_is_not_several_answers(read):
    calls = [{"name": "a", "arguments": {}}, {"name": "b", "arguments": {}}]
    (case,) = read("a.jsonl", {"input": "Q", "answers": calls}, scorer="contains")
    assert case.expected_calls == (call("a"), call("b"))


def test_each_turn_has_those_before_it(read):
    first, last = read("a.jsonl", {"turns": ["First?", "Last?"], "reference": ["Jan", "Dec"]})
    assert [(it.role, it.text) for it in last.history] == [("user", "First?"), ("assistant", "Jan")]
    assert (first.history, last.expected, last.conversation) == ((), "Dec", first.conversation or "?")
    with pytest.raises(InputError, match=r"line 1 lists 2 turns.*as many answers"):
        read("a.jsonl", {"input": ["First?", "Last?"], "expected": "Dec"})


CONFIG = """
description: Fruit
prompts: ["Answer: {{question}}"]
providers: [openai:gpt-5]
assertionTemplates:
  polite: {type: not-icontains, value: stupid}
defaultTest:
  vars: {tone: dry}
  assert:
    - $ref: "#/assertionTemplates/polite"
tests:
  - description: Not the input
    vars: {question: [Yellow?, Sour?]}
    metadata: {area: fruit}
    assert:
      - {type: contains-any, value: [lime, "lemon, ripe"]}
      - {type: javascript, value: "process.exit()"}
  - vars: {question: file://more/question.txt}
    assert: [{type: equals, value: no}]
  - vars: {question: Either?}
    threshold: 0.6
    assert:
      - {type: contains, value: pear}
      - {type: contains, value: lemon, weight: 2}
  - vars: {question: Both?}
    assert:
      - type: assert-set
        assert: [{type: contains, value: pear}, {type: contains, value: lemon}]
  - file://more/*.csv
scenarios:
  - config: [{vars: {fruit: lemon}}, {vars: {fruit: fig}}]
    tests:
      - vars: {question: "A {{fruit}}?"}
        assert: [{type: contains, value: "{{fruit}}"}]
"""


def test_a_whole_promptfoo_config(make_agent, tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/question.txt").write_text("Blue?\n")
    (tmp_path / "more/a.csv").write_text("question,__expected\nRude?,contains: lemon\n")
    (tmp_path / "config.yaml").write_text(CONFIG)
    replies = {"Blue?": "No", "Rude?": "A stupid lemon", "Sour?": "lemon"}
    agent = make_agent(script=lambda request: replies.get(request.messages[-1].text, "lemon, ripe"))
    assert "`javascript: process.exit()` (test 1)" in agent.cases.add(tmp_path / "config.yaml").notes[0]
    results = {graded.case.input: graded for graded in agent.eval().results}
    assert {text for text, it in results.items() if it.evaluation.passed} == {"Yellow?", "Blue?", "Either?", "A lemon?"}
    assert {text for text, it in results.items() if it.evaluation.missed} == {"Sour?", "Both?", "Rude?", "A fig?"}
    assert (results["Sour?"].case.tags, results["Sour?"].case.variables) == (("area:fruit",), {"tone": "dry"})


def test_a_test_is_the_same_in_yaml_jsonl_and_csv(read):
    test = {"vars": {"topic": "Fruit?"}, "assert": [{"type": "Similar", "value": "lemon", "threshold": 0.5}]}
    sheet = "topic,__expected,__config:__expected:threshold\nFruit?,similar: lemon,0.5\n"
    assert read("a.yml", yaml.safe_dump([test])) == read("a.jsonl", test) == read("a.csv", sheet)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- input: a\n  expected: b: c\n", "line 2 is not YAML"),
        ("- input: a\n  expected: b\n  input: c\n", "'input' twice"),
        ("- input: !!python/name:os.getcwd\n", "not YAML"),
        ("&a [*a]", "not YAML"),
        ("", "no case"),
        ("[" * 100_000, "nest"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), "limit"),
        ("tests: file://make.py:tests", "no code is run"),
        ("tests: file://../tests.yaml", "not in this file's folder"),
        ("- vars: {q: 'file://.notes.txt'}", "hidden"),
        ("- vars: {q: a}\n  assert: [{type: contains, value: a, weight: heavy}]", "'heavy' is not a number"),
        (f"- vars: {json.dumps({name: [*'abcdefghij'] for name in 'qrstuvwxyz'})}", "over 100,000 cases"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_yaml_is_refused_with_its_cause(read, tmp_path, text, message):
    (tmp_path / ".notes.txt").write_text("Private")
    with pytest.raises(InputError, match=message):
        read("a.yaml", text)


@pytest.mark.parametrize("typed", ["no", "010", "10:30", "1.50", "2026-02-01", "1e3", "1_000", "0.00001", "True"])
def test_yaml_stays_as_typed(read, typed):
    test = f"- vars: {{q: Q}}\n  assert:\n  - type: equals\n    value: {typed}"
    assert read("a.yaml", f"- input: Q\n  expected: {typed}")[0].expected == read("a.yaml", test)[0].expected == typed


KEYS = st.sampled_from(
    [
        *("inputs", "outputs", "vars", "assert", "tests", "defaultTest", "scenarios", "config", "type", "value"),
        *("input", "expected", "answers", "metadata", "options", "threshold", "messages", "content", "text"),
        *("turns", "$ref", "contains", "assert-set"),
    ]
)
SHAPES = st.recursive(
    KEYS | st.none() | st.integers(0, 2), lambda it: st.lists(it, max_size=2) | st.dictionaries(KEYS, it)
)


@pytest.mark.slow
@given(st.dictionaries(KEYS, SHAPES, max_size=4), st.sampled_from([{}, {"vars": {"q": "Q"}}, {"inputs": {"q": "Q"}}]))
def test_any_shape_gives_cases_or_an_input_error(row, base):
    try:
        assert all(case.input.strip() for case in READER.read([row | base]).cases)
    except InputError as error:
        assert str(error).startswith("The cases: ")


TYPED = ["007", "1.50", "15%", "2026-02-01", "TRUE", "a  b\nc"]
CELLS = [(7, "000"), (1.5, "0.00"), (0.15, "0%"), (datetime.date(2026, 2, 1), "yyyy-mm-dd"), (True, "General")]
CELLS += [("a  b\nc", "General")]


def as_xlsx(path):
    sheet = (book := openpyxl.Workbook()).active
    for row in (["Our cases"], ["input", "expected"], *([None, "billing"] for _ in CELLS), ["Last"]):
        sheet.append(row)
    for number, (value, shape) in enumerate(CELLS, 3):
        sheet.cell(number, 1, value).number_format = shape
    sheet.merge_cells("A1:B1")
    sheet.merge_cells("B3:B8")
    book.save(path)


def as_xls(path):
    sheet = (book := xlwt.Workbook()).add_sheet("Cases")
    sheet.write_merge(0, 0, 0, 1, "Our cases")
    sheet.write_merge(2, 7, 1, 1, "billing")
    for row, column, text in ((1, 0, "input"), (1, 1, "expected"), (8, 0, "Last")):
        sheet.write(row, column, text)
    for number, (value, shape) in enumerate(CELLS, 2):
        sheet.write(number, 0, value, xlwt.easyxf(num_format_str=shape))
    book.save(path)


def as_ods(path, last=""):
    def cell(text, attributes=""):
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    def typed(text, kind, value, name="value"):
        return cell(text, f'office:value-type="{kind}" office:{name}="{value}"') + "<table:covered-table-cell/>"

    rows = [
        cell("Our cases", 'table:number-columns-spanned="2"'),
        cell("input") + cell("expected") + '<table:table-cell table:number-columns-repeated="16382"/>',
        cell("007", 'office:value-type="float" office:value="7"') + cell("billing", 'table:number-rows-spanned="6"'),
        typed("1,50", "float", 1.5),
        typed("15 %", "percentage", 0.15),
        typed("01.02.26", "date", "2026-02-01", "date-value"),
        typed("WAHR", "boolean", "true", "boolean-value"),
        cell("a <text:s/><text:span>b</text:span></text:p><text:p>c"),
        cell("#N/A", 'table:formula="of:=NA()"') if last else cell("Last"),
    ]
    spaces = (f'xmlns:{it}="urn:oasis:names:tc:opendocument:xmlns:{it}:1.0"' for it in ("office", "table", "text"))
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    rest = '<table:table-row table:number-rows-repeated="1048567"><table:table-cell/></table:table-row>'
    table = f'<table:table table:name="Cases">{body}{rest}</table:table>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(
            "content.xml", f"<office:document-content {' '.join(spaces)}>{table}</office:document-content>"
        )


@pytest.mark.parametrize(("name", "write"), [("a.xlsx", as_xlsx), ("a.xls", as_xls), ("a.ods", as_ods)])
def test_a_workbook_reads_as_typed_and_a_merged_label_is_in_each_row(tmp_path, name, write):
    write(path := tmp_path / name)
    found = [(case.input, case.expected) for case in READER.read(path).cases]
    assert found == [*((text, "billing") for text in TYPED), ("Last", None)]
    path.write_bytes(path.read_bytes()[:300])
    with raises_code("damaged_file"):
        READER.read(path)


def test_a_formulas_error_is_refused(tmp_path):
    as_ods(tmp_path / "a.ods", last="an error")
    with pytest.raises(InputError, match="A9 holds the error #N/A"):
        READER.read(tmp_path / "a.ods")
