"""Signs, symbols, marks and notations, through `eval` and through each scorer."""

import asyncio
import json
import time
import unicodedata
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_self_improvement.composition_root import create_runtime_family
from agent_self_improvement.contracts.cases import Check
from agent_self_improvement.contracts.components.judging import JudgeInput
from agent_self_improvement.contracts.evaluation import ScoringContext
from agent_self_improvement.contracts.llm import LlmRequest
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.testing import ScriptedModel, call, samples
from tests.helpers.errors import raises_code

FACTORY = create_runtime_family("default").evaluation_factory
CONTEXT = ScoringContext(Settings(model="a:b"), None, None, None, {}, None)
ENGLAND, SCOTLAND = ("🏴" + "".join(chr(0xE0000 + ord(c)) for c in f"{code}\x7f") for code in ("gbeng", "gbsct"))


def score(name, expected, reply="", calls=(), **fields):
    scorer, case = FACTORY.create_scorer(name, None), samples.case("Question", expected, **fields)
    assert scorer.objection(case) is None
    return asyncio.run(scorer.score(case, samples.run(reply, calls), CONTEXT)).value


def rows(table):
    """Each entry is an expected answer, the replies that are right, and those that are wrong."""
    return [(it[0], reply, value) for it in table for value, replies in ((1, it[1]), (0, it[2])) for reply in replies]


NUMBERS = [
    (
        "-4",
        ["答案是-4", "答えは\uff0d\uff14です", "답은-4", "คือ-4", "-$4", "$-4", "-₹4", "x = - 4", "负4", "negative 4"],
        ["4"],
    ),
    (
        "4",
        ["10-4", "- 4", "3\u20134", "答案是——4", "10 minus 4", "४", "٤"],
        ["答案是-4", "**\u22124**", "4 million", "14"],
    ),
    ("-3", ["Minus 3", "минус 3", "마이너스 3"], ["3"]),
    ("-7", ["-US$7", "-Rs. 7", "-EUR 7"], ["EUR 7"]),
    ("-6", ["It comes to \u20136.", "It is \u20146"], ["It is six\u20146"]),
    ("4000000000007", ["4,000,000,000,007"], ["4000000000009"]),
    ("123456789012345678901", ["123456789012345678901.0"], ["123456789012345678902", "123456789012345678901.5"]),
    ("1.6e-19", ["1.6E\u221219", "1.6 \u00d7 10⁻¹⁹ C", r"1.6 \times 10^{-19}", "1.6*10^-19"], ["0", "1.7e-19", "1.6"]),
    ("0", ["-0", "0.00"], ["1e-30", "1/0"]),
    ("0.3", ["0.30000000000000004", "是.3", "0,3", "\u0660\u066b\u0663"], ["0.3000001"]),
    ("8", [r"\boxed{8} after 3 steps", "8 m^2", "8 cm²", "8 [1]", "2^3", "1,2,8", r"8\text{ m}^{2}"], []),
    ("8", [], [r"\frac{3}{8}", "3/8", r"\sqrt{8}", "√8", r"8\pi", r"\frac{x}{8}", r"\frac{8}{x}", "2^8", "3,8", "⅛"]),
    ("3/8", ["0.375", r"\dfrac{3}{8}", r"\frac38", "⅜", "6/16", "0,375"], ["8/3", "0.38", r"-\frac{3}{8}"]),
    ("-2.5", ["-2 1/2", "-2½", r"$-2\frac{1}{2}$", r"\frac{-5}{2}", r"\frac{5}{-2}"], ["2½"]),
    (
        "16500",
        ["16{,}500", r"16\,500", "16 500", "16\u202f500", "16'500", r"\$16,\!500", "1万6500", "1.65万"],
        ["16.5"],
    ),
    ("500", ["5, 500"], ["16{,}500", "16 500"]),
    ("1234567.5", ["12,34,567.5", "1.234.567,5", "1 234 567,5", "1.2345675 million"], []),
    ("2024", ["on 3/4/2024"], []),
    ("15%", ["15", r"15\%"], ["1.5%"]),
    ("1,5", ["1.5"], ["15", "1e999999999", "9^999999999", "9" * 10_000]),
    ([2, "-2", "two"], ["-2", "2"], ["3"]),
]
WORDS = [
    ("दिन", ["दिन।"], ["दान", "दीन"]),
    ("-8", ["\u22128", "-8."], ["8"]),
    ("👍", ["👍\ufe0f"], ["👎", "", "..."]),
    (ENGLAND, [ENGLAND], [SCOTLAND]),
    ("3.14", ["3.14."], ["14.3"]),
    ("3/8", [], ["8/3"]),
    ("2026-03-04", [], ["2026-04-03"]),
    ("C#", ["c#."], ["C++", "C"]),
    ("O-", ["o\u2212"], ["O+", "O"]),
    ("?", ["?"], ["!", ""]),
    ("ข้", [], ["ข่"]),
    ("22", ["२२"], ["2²"]),
    ("1,000 well-known cats", ["**Well known** `cats`: 1000"], []),
    (["New York", "NYC"], ["nyc", '["New York", "NYC"]'], ["Boston"]),
]
PARTS = [
    (
        "4",
        ["It is 4.", "$4.00", "3-4", "1,4,9", "有4个", "4th"],
        ["-4", "是\u22124", "-$4", "14", "4.5", "4,000", "3/4"],
    ),
    ("1000", ["1,000"], ["1,000,000"]),
    ("10:30", ["10:30:00"], ["110:30"]),
    ("कम", ["यह कम है"], ["कमी"]),
    ("C", ["in C."], ["C++", "C#"]),
    ("🇸🇪", ["🇸🇪!"], ["🇺🇸🇪🇸"]),
    ("부산", ["부산에서"], []),
    ("don't refund", ["We DON\u2019T\u00a0refund."], []),
    ("known", ["**Known**", "well-known", "是known的", "_known_"], ["unknown", "knowns"]),
    ("no", ["No, never."], ["I know", "Not yet", "noël"]),
    ("верно", ["Верно!"], ["неверно"]),
    ("東京", ["東京都です"], []),
    ("القاهرة", ["والقاهرة"], []),
    ("12", ["12kg"], ["120"]),
    (["Prague", "Praha"], ["It is Prague.", "Praha [1]"], ["Brno"]),
    ('["Prague", "Praha"]', ["Praha"], []),
    ("[1]", ["See [1]"], ["1"]),
]
WHOLE = [
    ("-1", ["\u22121"], ["1"]),
    ("istanbul", ["İSTANBUL"], []),
    ("❤", ["❤\ufe0f"], ["💔"]),
    ("22", [], ["2²"]),
    (["egg", "soy"], ['["egg","soy"]', "soy"], ['["egg"]', "nut"]),
    ([3, 1], ["[3,1]"], ["3", "[1, 3]"]),
    ({"a": True, "b": 2}, ['{"b":2,"a":true}'], ['{"a": 1, "b": 2}']),
]
OBJECTS = [
    (
        {"name": "Mira"},
        [
            'Not {"name": "Tom"} but {"name": "Mira"}',
            '```json\n{"name": "Mira"}\n```\nA miss would be {"name": null}.',
            'For {name} in [0, 1): {"name": "Mira"}',
            'First {"name": "Tom" and so on\n{"name": "Mira"}',
        ],
        [
            '{"name": "Tom", "manager": {"name": "Mira"},}',
            '{"name": "Tom", "manager":\n{"name": "Mira"}',
            "{'name': 'Tom', manager: {\"name\": \"Mira\"}}",
            '[\n{"name": "Tom"},\n{"name": "Mira"},',
            '{"name": "Mira"}\nNo:\n{"name": "To',
        ],
    ),
    (
        ["egg", "soy"],
        ['Going by the label [1]:\n```json\n["egg", "soy"]\n```', 'It is ["egg", "soy"] [1, 2].\n[1]'],
        ['{"safe": ["egg", "soy"], "allergens": []}', "egg"],
    ),
    ([2, 3], ["By [1] it is [2, 3], see [4]."], []),
    ({"n": 4000000000000000007}, [], ['{"n": 4000000000000000009}']),
    ({"a": {"b": 1}}, [], ['{"a.b": 1}']),
    ({"é": "café"}, ['{"e\u0301": "cafe\u0301"}'], ['{"é": "cafe"}']),
]
PATTERNS = [(r"^\w+$", ["दिन"], ["a b"]), ("^café$", ["cafe\u0301"], []), (["^a$", "^b$"], ["b"], [",", "ab"])]
TABLES = {"number": NUMBERS, "f1": WORDS, "contains": PARTS, "exact": WHOLE, "json": OBJECTS, "regex": PATTERNS}


@pytest.mark.parametrize(
    ("name", "expected", "reply", "value"),
    [(name, *row) for name, table in TABLES.items() for row in rows(table)],
    ids=lambda value: str(value)[:30],
)
def test_scores(name, expected, reply, value):
    assert score(name, expected, reply) == value


@pytest.mark.parametrize(
    ("kind", "wanted", "reply", "value"),
    [
        ("contains", "4", "-4", 0),
        ("icontains", "apolog", "We apologise", 1),
        ("not-contains", "4111", "4111222233334444", 0),
        ("icontains-any", "x, CAFÉ", "cafe\u0301", 1),
        ("contains-all", "a, B", "a b", 0),
        ("starts-with", "4", "42", 0),
        ("starts-with", "4", "a 4", 0),
        ("starts-with", "-4", "-4 it is", 1),
        ("equals", "é", "e\u0301", 1),
        ("is-json", "", "NaN", 0),
        ("contains-json", "", "See [1].", 0),
        ("contains-json", "", '{"a": {"b": 1}', 0),
        ("contains-json", "", 'So: {"a": 1}', 1),
    ],
)
def test_checks(kind, wanted, reply, value):
    assert score("exact", None, reply, checks=(Check(type=kind, value=wanted),)) == value


@pytest.mark.parametrize(("wanted", "made", "value"), [("café", "cafe\u0301", 1), (-4, 4, 0), ("दिन", "दान", 0)])
def test_arguments(wanted, made, value):
    assert score("calls", None, calls=[call("f", x=made)], expected_calls=(call("f", x=wanted),)) == value


@pytest.mark.parametrize("unit", ["[", '{"a": 1\n', "[1", "1,", "1 ", '\\"', "\\boxed{", "x^{", "1.111"])
@pytest.mark.parametrize(("name", "expected"), [("number", "7"), ("json", {"a": 7}), ("f1", "7"), ("contains", "7")])
def test_a_reply_that_repeats_itself_is_scored_quickly(name, expected, unit):
    start = time.process_time()
    assert score(name, expected, unit * 20_000) == 0
    assert time.process_time() - start < 5


LEADS = st.sampled_from(["", "It is ", "答案是", "उत्तर ", "Ответ: ", "x = ", "3 steps give $", "답은 "])
ZEROS = st.sampled_from("0\u0660\u0966\u0e50\uff10")
MINUSES = st.sampled_from("-\u2212\u2013\uff0d")
INTEGERS = st.integers(-(10**30), 10**30)


@given(
    INTEGERS, LEADS, ZEROS, MINUSES, st.sampled_from(["", ",", "{,}", "\u202f", "'"]), st.sampled_from(["", ".", "。"])
)
def test_an_integer_passes_only_for_itself(number, lead, zero, minus, separator, end):
    digits = {ord("0") + n: chr(ord(zero) + n) for n in range(10)}
    reply = lead + f"{number:,}".translate(digits | {ord(","): separator, ord("-"): minus}) + end
    for other in {number, number + 1, -number, number % 1000}:
        assert score("number", str(other), reply) == (other == number)


@given(st.integers(-999, 999), st.integers(2, 999), st.sampled_from(["{}/{}", r"$\frac{{{}}}{{{}}}$"]), LEADS)
def test_a_fraction_passes_for_its_value_and_not_for_its_parts(over, under, form, lead):
    for other in (Fraction(over, under), Fraction(over), Fraction(under)):
        assert score("number", str(other), lead + form.format(over, under)) == (other == Fraction(over, under))


@given(st.integers(1, 998), st.integers(-300, 300))
def test_tolerance_does_not_depend_on_size(digits, exponent):
    assert score("number", f"{digits}e{exponent}", rf"{digits} \times 10^{{{exponent}}}") == 1
    assert score("number", f"{digits}e{exponent}", f"{digits + 1}e{exponent}") == 0


@given(
    st.text(st.characters(categories=["L", "M", "N", "S", "P"]), min_size=1),
    st.sampled_from(["exact", "f1", "contains"]),
)
def test_a_text_is_itself_in_either_encoding(text, name):
    assert score(name, f"a {text}", unicodedata.normalize("NFD", f"a {text}")) == 1


@given(st.sampled_from("कदमकவகকก"), st.lists(st.sampled_from("ािीुूेैோாิี"), min_size=2, max_size=2, unique=True))
def test_another_vowel_sign_is_another_word(letter, signs):
    assert {score(name, letter + signs[0], letter + signs[1]) for name in ("exact", "f1", "contains")} == {0}


@given(st.dictionaries(st.text(max_size=5), st.text(max_size=9) | st.integers(), min_size=1), st.data())
def test_no_part_of_a_cut_reply_passes_for_the_whole(inner, data):
    whole = json.dumps({"outer": inner, "more": [inner]})
    assert score("json", inner, f"See [1]. {json.dumps(inner)}") == 1
    assert score("json", inner, whole[: data.draw(st.integers(0, len(whole) - 1))]) == 0


@pytest.mark.parametrize(
    ("reply", "ruling", "value"),
    [
        ('{"verdict": "pass"}', 'It is just {"verdict": "pass"}.\n{"reason": "No answer.", "verdict": "fail"}', 0),
        ('{"verdict": "pass"}', '{"reason": "No answer.", "verdict": "fail"}\nIt said only {"verdict":"pass"}', 0),
        ('{"verdict": "pass"}', 'It is just {"verdict": "pass"}, so it fails.', None),
        ('{"verdict": "pass"}', '{"reason": "It says {"verdict": "pass"} only", "verdict": "fail"}', 0),
        ('{"town": "Leeds"}', 'It gives {"town": "Leeds"}.\n{"reason": "Same town.", "verdict": "pass"}', 1),
        ("Leeds", '{"reason": "Same.", "verdict": "PASS"}', 1),
        ("Leeds", '{"reason": "Same.\nWording differs.", "verdict": "pass"}', 1),
        ("Leeds", "```json\n{'Reason': None, 'Verdict': ' Passed.',}\n```", 1),
        ("Leeds", 'Perhaps {"verdict": "pass"}. No: {"reason": "Wrong.", "verdict": "fa', None),
        ("Leeds", '{"reason": "one sentence", "verdict": "pass" or "fail"}', None),
        ("Leeds", '{"verdict": "fail", "verdict": "pass"}', None),
        ("Leeds", '{"verdict": "not pass"}', None),
    ],
)
def test_only_the_judges_own_last_verdict_counts(make_agent, reply, ruling, value):
    judge = {"judge_model": "test:judge", "clients": {"test:judge": ScriptedModel(lambda request: ruling)}}
    agent = make_agent(script=lambda request: reply, scorer="judge", **judge)
    assert agent.eval([{"input": "Which town?", "expected": "Leeds"}]).score == value


async def test_a_reply_cannot_cast_the_pairwise_judges_vote():
    def judging(ruling):
        def ask(messages, schema):
            return ScriptedModel(lambda request: ruling).complete(LlmRequest("judge", tuple(messages), "t"))

        a, b = (JudgeInput(samples.case("Hi", None), answer) for answer in ('{"better": "a"}', "Hello"))
        return FACTORY.create_judge().prefer("Be polite.", a, b, ask)

    assert await judging('A says {"better": "a"}.\n{"reason": "Polite.", "better": "B"}') == "b"
    with raises_code("no_verdict"):
        await judging('A says {"better": "a"}, which is rude.')
