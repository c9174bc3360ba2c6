import json
import random

import pytest

from agent_self_improvement.contracts.context import Choice, ToolOffer
from agent_self_improvement.contracts.llm import ToolSpec
from agent_self_improvement.core.narrowing import narrowed
from agent_self_improvement.testing import ScriptedModel, call

SOURCE = '''
def book(city: str, nights: int | None = None, guest: str | None = None, tier: str | None = None):
    """Book a room."""
    if city == "Atlantis":
        raise ValueError("No such city.")

def forecast(city: str):
    """Give the weather."""

def complain(text: str):
    """No case calls this."""
'''
TOOLS = ["hotel:book", "hotel:forecast", "hotel:complain"]


def requests_for_calls(count):
    rng = random.Random(0)
    for number in range(count):
        city, nights = f"Town{number}", rng.randint(1, 9)
        if number % 2:
            yield f"what is the weather like in {city} today", call("forecast", city=city)
        else:
            tier = ("low", "high")[nights > 4]
            yield f"book a room in {city} for {nights} nights", call("book", city=city, nights=nights, tier=tier)


CASES = [
    {"input": text, "expected": [it.model_dump(include={"name", "arguments"})]} for text, it in requests_for_calls(160)
]


def takes_what_it_is_offered(request):
    """It cannot read, and calls the first tool with the first value of each argument."""
    if request.messages[-1].role == "tool":
        return "Done."
    tool = request.tools[0]
    fields = tool.parameters["properties"]
    arguments = {name: field.get("enum", ["?"])[0] for name, field in fields.items() if name != "guest"}
    if "tier" in arguments and isinstance(arguments["nights"], int):
        arguments["tier"] = ("low", "high")[arguments["nights"] > 4]
    return call(tool.name, **arguments)


@pytest.fixture
def hotel(make_agent, write_code, word_vectors):
    write_code("hotel.py", SOURCE)

    def make(script=takes_what_it_is_offered, tools=TOOLS[:2], clients=None, **settings):
        model = ScriptedModel(script)
        settings = {"embeddings": True, "proposers": ["tool_calls"], **settings}
        clients = {"test:agent": model, **(clients or {})}
        return make_agent(cases=CASES, scorer="calls", tools=tools, clients=clients, **settings), model

    return make


def offered(request):
    return {tool.name: tool.parameters["properties"] for tool in request.tools}


def test_arguments_are_held_to_spans_of_the_input_and_to_known_values(hotel):
    agent, model = hotel()
    assert agent.improve().verdict == "approved"
    run = agent.run("book a room in Oslo for 3 nights")
    assert str(run.calls[0]) == "book(city='Oslo', nights=3, tier='low')"
    fields = offered(model.requests[-2])["book"]
    assert (fields["nights"], fields["tier"]["enum"]) == ({"type": "integer", "enum": [3]}, ["high", "low"])
    assert [*offered(model.requests[-2])] == ["book"] and not run.took_shortcut


@pytest.mark.parametrize(("nights", "allowed"), [("2.5", [2.5]), ("1,000", None), ("-3", [-3]), ("three", None)])
def test_a_number_is_never_cut_in_two_or_made_impossible_to_give(hotel, nights, allowed):
    agent, model = hotel()
    agent.improve()
    before = len(model.requests)
    agent.run(f"book a room in Oslo for {nights} nights")
    assert offered(model.requests[before])["book"]["nights"].get("enum") == allowed


def test_an_input_like_those_that_need_no_tool_is_not_steered_to_one(hotel):
    agent, model = hotel()
    agent.cases.add({"input": f"never ever do book a room in Town{n} again", "expected_calls": []} for n in range(25))
    assert agent.improve().verdict == "approved"
    before = len(model.requests)
    agent.run("never ever do book a room in Oslo again")
    assert len(model.requests[before].messages) == 2 and "enum" not in offered(model.requests[before])["book"]["city"]


def test_a_case_under_test_is_tagged_by_a_field_that_never_saw_it(hotel):
    """Which of two like words is the city is a coin flip, so only memory of the case itself could tell."""
    rng, (agent, _) = random.Random(1), hotel(tools=["hotel:forecast"])
    for case in agent.cases.list():
        agent.cases.remove(case.id)
    pairs = [(f"Aa{n}x", f"Bb{n}y") for n in range(100)]
    agent.cases.add(
        {
            "input": "the weather in " + " ".join(pair),
            "expected": [{"name": "forecast", "arguments": {"city": rng.choice(pair)}}],
        }
        for pair in pairs
    )
    gains = [idea.gain for idea in agent.improve().proposal.account.ideas]
    assert 0.2 < max(gains) < 0.85


def test_nothing_is_narrowed_where_the_cases_do_not_speak(hotel):
    agent, model = hotel(tools=TOOLS)
    agent.improve()

    def first_offer(text, **options):
        before = len(model.requests)
        agent.run(text, **options)
        return offered(model.requests[before])

    assert [*first_offer("book a room in Oslo for 3 nights", session="s")] == ["book", "complain"]
    assert "guest" in first_offer("book a room in Oslo for 3 nights", session="s")["book"]
    for offer in (first_offer("book a room in Rome for 2 nights", session="s"), first_offer("zebra quartz")):
        assert len(offer) == 3 and "enum" not in offer["book"]["city"]
    first_offer("book a room in Atlantis for 3 nights")
    assert len(model.requests[-1].tools) == 3


def test_narrowing_keeps_what_the_tool_itself_demands():
    fields = {
        "a": {"type": "string"},
        "b": {"type": "string"},
        "c": {"anyOf": [{"enum": ["x"]}]},
        "d": {"description": "D"},
    }
    tool = ToolSpec(name="t", description="", parameters={"properties": fields, "required": ["a"]})
    choices = {"a": Choice(()), "b": Choice(()), "c": Choice(("y",)), "d": Choice((1, 2.5), is_required=True)}
    (held,) = narrowed([tool], ToolOffer(frozenset(), {"t": choices}))
    number = {"description": "D", "type": "number", "enum": [1, 2.5]}
    assert held.parameters == {"properties": {"a": fields["a"], "c": fields["c"], "d": number}, "required": ["a", "d"]}


def needs_a_hint(request):
    if request.messages[-1].role == "tool":
        return "Done."
    is_told = any("rain or sun" in tool.description for tool in request.tools)
    right = dict(requests_for_calls(160))[request.messages[-1].text]
    return right if is_told or right.name == "book" else call("book", city="?")


@pytest.mark.parametrize(
    ("description", "verdict"), [("For rain or sun.", "approved"), ("For rain or sun: {quoted}", "none")]
)
def test_a_description_is_rewritten_from_wrong_calls_and_may_not_quote_them(hotel, description, verdict):
    def rewrites(request):
        quoted = json.loads(request.messages[-1].text.rpartition("\n")[2])["input"]
        return json.dumps({"tools": [{"name": "forecast", "description": description.format(quoted=quoted)}]})

    clients = {"test:mentor": ScriptedModel(rewrites)}
    agent, _ = hotel(needs_a_hint, clients=clients, proposers=["descriptions"], proposer_model="test:mentor")
    assert agent.improve().verdict == verdict
