import json

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_self_improvement import Agent
from agent_self_improvement.contracts.artifacts import ReplyFormat
from agent_self_improvement.optimize.proposers.output import shape_of
from agent_self_improvement.runtime.answering import formats
from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import desk, flows
from tests.helpers.errors import raises_code

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.sampled_from([0.5, "a", "b", "7"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xyz"), inner, max_size=3),
    max_leaves=8,
)
ORDERS = [{"team": ("billing", "sales")[n % 2], "order": n, **({"urgent": True} if n % 3 else {})} for n in range(30)]


@pytest.mark.slow
@given(st.lists(st.dictionaries(st.sampled_from("xyz"), VALUES), min_size=1, max_size=25))
def test_every_answer_fits_the_shape_that_was_learned_from_it_and_needs_no_mending(answers):
    shape = shape_of(answers)
    for answer in answers:
        jsonschema.validate(answer, shape)
        assert json.loads(formats.read(json.dumps(answer), ReplyFormat(shape=shape), "")) == answer


def test_a_shape_knows_what_is_optional_and_what_is_a_closed_set():
    shape = shape_of(ORDERS)
    assert (shape["required"], shape["properties"]["team"]["enum"]) == (["team", "order"], ["billing", "sales"])
    assert "enum" not in shape_of([{"name": f"person {n}"} for n in range(30)])["properties"]["name"]


@pytest.mark.parametrize(
    ("reply", "read"),
    [
        ('Sure!\n```json\n{"Order": "12", "TEAM": "Billing."}\n```', '{"team": "billing", "order": 12}'),
        ('{"mood": "sad", "urgent": "True"}', '{"urgent": true, "mood": "sad"}'),
        ('Here it is: {"order":1}', '{"order": 1}'),
        ('I cannot send {"order": 1} without a team.', None),
        ('{"order": 1}\nOr else:\n{"order": 2}', None),
        ('{"a": {"order": 1}\n', None),
        ("I cannot tell.", None),
    ],
)
def test_json_is_respelled_where_it_has_one_reading(reply, read):
    assert formats.read(reply, ReplyFormat(shape=shape_of(ORDERS)), "") == read


@pytest.mark.parametrize(
    "reply",
    [
        *(f'{{"team": "{team}"}}' for team in ("biling", "legal", "not billing", "sales, or billing")),
        *(
            f'{{"order": {order}}}'
            for order in ('"twelve"', '"007"', '"true"', '"NaN"', "0.12345678901234567891", "1e999")
        ),
        '{"team": "sales", "Team": "billing"}',
        '{"order": 1, "order": 2}',
        '{"error": "no order"}',
        "null",
    ],
)
def test_no_value_in_json_is_changed_or_lost(reply):
    assert formats.read(reply, ReplyFormat(shape=shape_of(ORDERS)), "") == reply


@pytest.mark.parametrize(
    ("labels", "reply", "read"),
    [
        ("-1 0 1", "\u22121", "-1"),
        ("-1 0 1", "(1)", "1"),
        ("0 1", "-1", "-1"),
        ("C C# C++", "[C#]", "C#"),
        ("C C++", "C#", "C#"),
        ("card_lost paid", "**Card lost.**", "card_lost"),
        ("urgent paid", "urgnt", "urgnt"),
        ("Polish polish", "POLISH", "POLISH"),
        ("退款 发货", "「退款」。", "退款"),
        ("urgent paid", "It is not urgent.", None),
        ("urgent paid", "Ask a person", "Ask a person"),
        ("MW kW", "mW", "mW"),
    ],
)
def test_a_label_is_respelled_where_it_has_one_reading(labels, reply, read):
    assert formats.read(reply, ReplyFormat(labels=tuple(labels.split())), "Reply mW or MW, or: ask a person") == read


# No two of these, nor any two texts that are built from them, mean the same.
SIGNS = "", "-", "+", "<", "~", "$", "."
STEMS = (
    "1",
    "15",
    "1.5",
    "1,5",
    "c",
    "x2",
    "x²",
    "plan-100",
    "plan-900",
    "maße",
    "masse",
    "दान",
    "दिन",
    "й",
    "и",
    "か",
    "が",
    "👍",
    "👎",
)
ENDINGS = "", "#", "+", "++", "-", "*", "%", "'", "?"
DISGUISES = "{}", " {}\n", "{}.", '"{}"', "({})", "[{}]", "**{}**", "`{}`.", "「{}」"


@st.composite
def near_values(draw):
    parts = (
        st.sampled_from(draw(st.lists(st.sampled_from(each), min_size=2, max_size=3, unique=True)))
        for each in (SIGNS, STEMS, ENDINGS)
    )
    return draw(st.lists(st.tuples(*parts).map("".join), min_size=2, max_size=8, unique=True))


@pytest.mark.slow
@settings(max_examples=300)
@given(near_values(), st.sampled_from(DISGUISES), st.booleans())
def test_repair_never_turns_one_label_or_value_into_another(values, disguise, is_loud):
    labels = tuple(values[1:])
    shape = {"type": "object", "properties": {"v": {"type": "string", "enum": labels}}}
    for meant in values:
        reply = disguise.format(meant.upper() if is_loud and meant.isascii() else meant)
        right = meant if meant in labels else reply
        assert formats.read(reply, ReplyFormat(labels=labels), "") == right
        assert json.loads(formats.read(json.dumps({"v": reply}), ReplyFormat(shape=shape), "")) == {"v": right}


def test_an_exported_version_keeps_the_sign_of_its_labels(make_agent, tmp_path):
    make_agent().exports.version(folder := tmp_path / "exported")
    manifest = json.loads((folder / "version.json").read_text())
    manifest["parts"]["format"] = {"kind": "reply_format", "labels": ["-1", "0", "1"]}
    (folder / "version.json").write_text(json.dumps(manifest))
    agent = Agent.load(folder, clients={"test:agent": ScriptedModel(["\u22121", "(1)"])})
    assert [agent.run(text).output for text in ("The soup was cold.", "Best meal of the year.")] == ["-1", "1"]


def chatty(request):
    team = desk.answer(request)
    return team if "answer again" in request.messages[-1].text else f"I would say {team}, on the whole."


@pytest.fixture
def labeller(make_agent):
    agent = make_agent(desk.ALL_KNOWING, cases=desk.cases(100), script=chatty, proposers=["output"])
    assert agent.improve().verdict == "approved"
    return agent


@pytest.mark.slow
def test_a_label_set_is_learned_and_can_be_dropped(labeller):
    assert labeller.run("A note about sales").output == "sales_team"
    with raises_code("learned_setting"):
        labeller.propose(settings={"format": "json"})
    desk.adopt(labeller, settings={"format": ""})
    assert labeller.run("A note about sales").output.startswith("I would say")


@pytest.mark.slow
def test_a_reply_that_is_no_label_is_asked_for_once_more_with_every_answer_open(labeller):
    for replies, output in [
        (["legal"], "legal"),
        (["It is not sales_team.", "legal"], "legal"),
        (["I cannot tell.", "Sales team"], "sales_team"),
        (["I cannot tell.", "I still cannot."], "I cannot tell."),
    ]:
        model, heard = ScriptedModel(replies), []
        run = Agent.open(labeller.folder, clients={"test:agent": model}).run("A note", on_text=heard.append)
        assert (run.output, run.usage.calls, [delta.text for delta in heard]) == (output, len(replies), [output])
        assert not any(request.choices or request.output_schema for request in model.requests)


@pytest.mark.slow
def test_a_learned_shape_is_a_hint_and_a_new_value_stands(make_agent):
    def script(request):
        plan = request.messages[-1].text.split()[-1]
        return json.dumps({"plan": plan}) if '{"plan": "PLAN-100" |' in request.messages[0].text else f"It is {plan}."

    plans = [f"PLAN-{n % 3 + 1}00" for n in range(66)]
    cases = [{"input": f"Customer {n} wants {plan}", "expected": {"plan": plan}} for n, plan in enumerate(plans)]
    model = ScriptedModel(script)
    agent = make_agent(cases=cases, clients={"test:agent": model}, scorer="json", proposers=["output"])
    assert agent.improve().verdict == "approved"
    assert agent.run("Ann wants PLAN-900").output == '{"plan": "PLAN-900"}'
    assert not any(request.output_schema for request in model.requests)
    assert flows.reopen(agent, ["No plan fits.", "None does."]).run("Bo wants a pony").output == "No plan fits."


@pytest.mark.slow
def test_asking_again_runs_no_tool(make_agent):
    agent = make_agent(desk.ALL_KNOWING, cases=desk.cases(100), script=chatty, proposers=["output"], tools=["whoami"])
    assert agent.improve().verdict == "approved"
    run = flows.reopen(agent, [call("whoami"), "I cannot tell.", call("whoami")]).run("A note")
    assert (run.output, run.usage.calls, flows.outcomes(run)) == ("I cannot tell.", 3, ["ran"])
