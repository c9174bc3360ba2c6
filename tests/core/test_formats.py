import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_self_improvement.contracts.artifacts import ReplyFormat
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.core import formats
from agent_self_improvement.implementations.improvement.output import shape_of
from tests.helpers import desk

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-9, 9) | st.sampled_from([0.5, "a", "b", "7"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xyz"), inner, max_size=3),
    max_leaves=8,
)
ORDERS = [{"team": ("billing", "sales")[n % 2], "order": n, **({"urgent": True} if n % 3 else {})} for n in range(30)]


@given(st.lists(st.dictionaries(st.sampled_from("xyz"), VALUES), min_size=1, max_size=25))
def test_every_answer_fits_the_shape_that_was_learned_from_it_and_needs_no_mending(answers):
    shape = shape_of(answers)
    for answer in answers:
        jsonschema.validate(answer, shape)
        assert json.loads(formats.mended(json.dumps(answer), ReplyFormat(shape=shape))) == answer


def test_a_shape_knows_what_is_optional_and_what_is_a_closed_set():
    shape = shape_of(ORDERS)
    assert (shape["required"], shape["properties"]["team"]["enum"]) == (["team", "order"], ["billing", "sales"])
    assert "enum" not in shape_of([{"name": f"person {n}"} for n in range(30)])["properties"]["name"]


@pytest.mark.parametrize(
    ("reply", "mended"),
    [
        ('Sure!\n```json\n{"Order": "12", "TEAM": "Billing."}\n```', '{"team": "billing", "order": 12}'),
        (
            '{"team": "biling", "order": 1, "urgent": "True", "mood": "sad"}',
            '{"team": "billing", "order": 1, "urgent": true}',
        ),
        ('{"team": "legal", "order": "twelve"}', '{"team": "legal", "order": "twelve"}'),
        ('{"team": "nonbilling", "order": 1}', '{"team": "nonbilling", "order": 1}'),
        ('{"team": "not billing", "order": 1}', '{"team": "not billing", "order": 1}'),
        ('{"team": "sales, or billing", "order": 1}', '{"team": "sales", "order": 1}'),
        ('{"error": "no order"}', '{"error": "no order"}'),
        ("I cannot tell.", "I cannot tell."),
    ],
)
def test_json_is_mended_in_form_and_nothing_is_made_up(reply, mended):
    assert formats.mended(reply, ReplyFormat(shape=shape_of(ORDERS))) == mended


@pytest.mark.parametrize(
    ("reply", "mended"),
    [("It is not urgent.", "not urgent"), ("URGENT!", "urgent"), ("urgnt", "urgent"), ("Eh?", "Eh?")],
)
def test_a_reply_is_mended_to_the_label_that_it_means(reply, mended):
    assert formats.mended(reply, ReplyFormat(labels=("urgent", "not urgent"))) == mended


def chatty(request):
    return f"I would say {desk.answer(request)}, on the whole."


def test_a_label_set_is_learned_enforced_and_can_be_dropped(make_agent):
    agent = make_agent(desk.ALL_KNOWING, cases=desk.cases(100), script=chatty, proposers=["output"])
    assert agent.improve().verdict == "approved"
    assert agent.run("A note about sales").output == "sales_team"
    with pytest.raises(InputError, match="--set format="):
        agent.propose(settings={"format": "json"})
    desk.adopt(agent, settings={"format": ""})
    assert agent.run("A note about sales").output.startswith("I would say")


def test_a_schema_goes_to_the_provider_and_a_correction_lifts_its_closed_sets(make_agent):
    requests = []

    def script(request):
        requests.append(request)
        number = int(request.messages[-1].text.split()[-1])
        return json.dumps(ORDERS[number % 30] | {"order": number}) if request.output_schema else "It is billing."

    cases = [{"input": f"Order {n}", "expected": json.dumps(ORDERS[n % 30] | {"order": n})} for n in range(90)]
    agent = make_agent(cases=cases, script=script, scorer="json", proposers=["output"])
    assert agent.improve().verdict == "approved"
    run = agent.run("Order 500")
    assert requests[-1].output_schema["properties"]["team"]["enum"] == ["billing", "sales"]
    agent.feedback(run.id, correction="Order 500 goes to the legal team.")
    agent.run("Order 500")
    assert requests[-1].output_schema["properties"]["team"] == {"type": "string"}
