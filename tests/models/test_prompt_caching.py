"""What is marked for a provider's cache, and what that costs."""

import json

import pytest

from agent_self_improvement.testing import call
from tests.helpers.hosted import ANTHROPIC, BEDROCK, OPENAI, OPENROUTER, reply

POLICY = "Refunds take five days, and need the order's number. " * 100
MARKS = {
    ANTHROPIC: "cache_control",
    OPENROUTER: "cache_control",
    BEDROCK: "cachePoint",
    OPENAI: "prompt_cache_breakpoint",
}


@pytest.mark.parametrize("name", MARKS)
def test_the_fixed_part_of_a_long_prompt_ends_at_the_one_mark(hosted, name):
    agent, server = hosted(name, lambda request: "Hi", backstory=f"{POLICY}\n\nThe customer is {{{{ customer }}}}.")
    for customer in ("Ann", "Bob"):
        agent.run("Hello", variables={"customer": customer})
    prompts = [
        json.dumps([body.get(key) for key in ("system", "instructions", "messages", "input")]) for body in server.bodies
    ]
    (fixed, rest), (again, _) = (prompt.split(MARKS[name]) for prompt in prompts)
    assert fixed == again and POLICY.strip() in fixed
    assert "The customer is Ann." in rest


def test_a_recalled_fact_stays_outside_the_cached_part(hosted):
    agent, server = hosted(ANTHROPIC, lambda request: "Hi", backstory=POLICY)
    agent.run("Hello")
    agent.memory.add("delivery", "Parcels to Oslo take a week.")
    agent.run("How long do parcels to Oslo take?")
    (before,), (after, recalled) = (body["system"] for body in server.bodies)
    assert before == after and "Oslo" in recalled["text"] and "cache_control" not in recalled


def test_a_tool_loop_caches_its_conversation(hosted):
    agent, server = hosted(ANTHROPIC, [call("weather", city="Oslo"), "Cold"], tools=["weather_tools:weather"])
    agent.run(POLICY)
    assert all("cache_control" in body for body in server.bodies)


@pytest.mark.parametrize(
    "backstory", ["Be brief.", f"You serve {{{{ customer }}}}.\n\n{POLICY}"], ids=["short", "varies"]
)
def test_nothing_is_written_to_a_cache_that_could_not_be_read(hosted, backstory):
    agent, server = hosted(ANTHROPIC, ["Hi"], backstory=backstory)
    agent.run(POLICY, variables={"customer": "Ann"})
    assert "cache_control" not in json.dumps(server.bodies)


def test_a_price_that_was_set_counts_reads_and_writes(hosted):
    price = {"usd_per_million_input": 100, "usd_per_million_cached_input": 10, "usd_per_million_output": 0}
    given = reply("Hi", tokens=1000, cache_read_tokens=700, cache_write_tokens=200)
    agent, _ = hosted(ANTHROPIC, [given], models={ANTHROPIC: price})
    assert agent.run("Hello").usage.usd == pytest.approx((100 * 100 + 700 * 10 + 200 * 125) / 1e6)
