import json
import random
from itertools import permutations

import pytest

from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import desk, flows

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


def guess_in(request):
    _, found, guess = request.messages[-1].text.partition("may be wrong: ")
    return json.loads(guess) if found else None


def follows_the_guess(request):
    """It cannot read the input."""
    if request.messages[-1].role == "tool" or not (guess := guess_in(request)):
        return "Done."
    arguments = guess["arguments"]
    if isinstance(arguments.get("nights"), int):
        arguments["tier"] = ("low", "high")[arguments["nights"] > 4]
    return call(guess["tool"], **arguments)


@pytest.fixture
def hotel(make_agent, write_code, word_vectors):
    write_code("hotel.py", SOURCE)

    def make(script=follows_the_guess, tools=TOOLS[:2], clients=None, **settings):
        model = ScriptedModel(script)
        settings = {"embeddings": True, "proposers": ["tool_calls"], **settings}
        clients = {"test:agent": model, **(clients or {})}
        return make_agent(cases=CASES, scorer="calls", tools=tools, clients=clients, **settings), model

    return make


@pytest.fixture
def guessing(hotel, built_once):
    """An agent that has been improved, and its model."""
    model = ScriptedModel(follows_the_guess)
    agent, outcome = built_once(lambda: hotel()[0].improve(), model)
    assert outcome.verdict == "approved"
    return agent, model


def first_request(agent, model, text, **options):
    before = len(model.requests)
    agent.run(text, **options)
    return model.requests[before]


@pytest.mark.slow
def test_a_guess_follows_the_input_and_each_example_and_the_tools_stay_as_declared(hotel):
    agent, model = hotel(tools=TOOLS)
    declared = first_request(agent, model, "Hello").tools
    assert agent.improve().verdict == "approved"
    run = agent.run("book a room in Oslo for 3 nights")
    assert str(run.calls[0]) == "book(city='Oslo', nights=3, tier='low')"
    request = model.requests[-2]
    asked = [turn.text for turn in request.messages if turn.role == "user"]
    assert len(asked) == 4 and all("may be wrong" in text for text in asked) and '["high", "low"]' in asked[-1]
    assert all(each.tools == declared for each in model.requests)
    assert request.messages[0] == first_request(agent, model, "what is the weather like in Rome today").messages[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("book a room in new york for 3 nights", call("book", city="new york", nights=3)),
        ("book a room in Oslo for 3 nights", call("book", city="Oslo", guest="mary jane watson", tier="royal")),
        ("book a room in Oslo for 3 nights", call("forecast", city="Oslo")),
    ],
)
def test_a_tool_runs_with_what_the_model_chose(guessing, text, wanted):
    def obeys_the_schema(request):
        if request.messages[-1].role == "tool":
            return "Done."
        tool = next((tool for tool in request.tools if tool.name == wanted.name), request.tools[0])
        fields = tool.parameters["properties"]
        given = {name: value for name, value in wanted.arguments.items() if name in fields}
        return call(tool.name, **{name: fields[name].get("enum", [value])[0] for name, value in given.items()})

    agent, _ = guessing
    run = flows.reopen(agent, obeys_the_schema).run(text)
    assert [str(each) for each in run.calls] == [str(wanted)] and flows.outcomes(run) == ["ran"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("city", ["new york", "rio de janeiro", "Town2 Town4 Town6", "Oslo"]),
        ("nights", [2.5, "1,000", -3, "three", "twenty one"]),
    ],
)
def test_a_guess_never_holds_a_part_of_a_value(guessing, name, values):
    agent, model = guessing
    for value in values:
        text = "book a room in {city} for {nights} nights".format(**{"city": "Oslo", "nights": 3, name: value})
        guess = guess_in(first_request(agent, model, text))
        assert guess is None or guess["arguments"][name] == value


@pytest.mark.slow
def test_an_input_like_those_that_need_no_tool_is_not_steered_to_one(hotel):
    agent, model = hotel()
    agent.cases.add({"input": f"never ever do book a room in Town{n} again", "expected_calls": []} for n in range(25))
    assert agent.improve().verdict == "approved"
    request = first_request(agent, model, "never ever do book a room in Oslo again")
    assert len(request.messages) == 2 and not guess_in(request)


@pytest.mark.slow
def test_a_case_under_test_is_tagged_by_a_field_that_never_saw_it(hotel):
    """Which of two like words is the city is a coin flip, so only memory of the case itself could tell."""
    rng, (agent, _) = random.Random(1), hotel(tools=["hotel:forecast"])
    for case in agent.cases.list():
        agent.cases.remove(case.id)
    pairs = rng.sample(list(permutations([f"Town{n}" for n in range(20)], 2)), 100)
    agent.cases.add(
        {
            "input": "the weather in " + " ".join(pair),
            "expected": [{"name": "forecast", "arguments": {"city": rng.choice(pair)}}],
        }
        for pair in pairs
    )
    gains = [idea.gain for idea in agent.improve().proposal.account.ideas]
    assert 0.2 < max(gains) < 0.85


@pytest.mark.slow
def test_there_is_no_guess_where_the_cases_do_not_speak(guessing):
    agent, model = guessing
    assert guess_in(first_request(agent, model, "book a room in Oslo for 3 nights", session="s"))
    assert not guess_in(first_request(agent, model, "book a room in Rome for 2 nights", session="s"))
    assert not guess_in(first_request(agent, model, "zebra quartz"))


def needs_a_hint(request):
    if request.messages[-1].role == "tool":
        return "Done."
    is_told = any("rain or sun" in tool.description for tool in request.tools)
    right = dict(requests_for_calls(160))[request.messages[-1].text]
    return right if is_told or right.name == "book" else call("book", city="?")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("description", "verdict"), [("For rain or sun.", "approved"), ("For rain or sun: {quoted}", "none")]
)
def test_a_description_is_rewritten_from_wrong_calls_and_may_not_quote_them(hotel, description, verdict):
    def rewrites(request):
        quoted = request.messages[1].text.partition("\ninput: ")[2].partition("\n")[0]
        return desk.editing(("description/forecast", "", description.format(quoted=quoted)))

    clients = {"test:mentor": ScriptedModel(rewrites)}
    agent, _ = hotel(needs_a_hint, clients=clients, proposers=["descriptions"], proposer_model="test:mentor")
    assert agent.improve().verdict == verdict
