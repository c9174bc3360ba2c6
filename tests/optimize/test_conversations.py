"""The writer reads whole conversations, above all a success beside a failure of the same scenario."""

import json
import re
from collections import Counter

import pytest

from agent_self_improvement.testing import ScriptedModel
from tests.helpers import shop

RULE = "Act as soon as you have the number, and say that it is cancelled."


@pytest.mark.slow
def test_the_writer_sees_two_tries_of_a_scenario_and_its_edits_are_proven(make_agent, write_code):
    tries = Counter()

    def clerk(request):
        last = request.messages[-1].text
        if last.startswith("It is") and RULE not in request.messages[0].text:
            tries[last] += 1
            if tries[last] == 1:
                return "I would rather not."
        return shop.clerk(request)

    edits = [
        {"part": "backstory", "new": RULE},
        {"part": "description/cancel", "old": "Cancel an order.", "new": "Cancel an order at once."},
    ]
    writer = ScriptedModel(lambda _: json.dumps({"edits": edits}))
    write_code("shop.py", shop.SOURCE)
    agent = make_agent(
        "You run a shop.",
        script=clerk,
        cases=[shop.scenario(number) for number in range(40)],
        clients={"test:writer": writer, "test:user": ScriptedModel(shop.customer)},
        environment="shop:Shop",
        scorer="state",
        user_model="test:user",
        proposer_model="test:writer",
        proposers=None,
    )
    outcome = agent.improve()

    failure, success = re.split(r"## Run \d+", writer.requests[0].messages[-1].text)[1:3]
    (order,) = {*re.findall(r"You want order (\d+)", failure + success)}
    assert f"user: Cancel my order\nsystem message: <backstory>\nagent: Which order?\nuser: It is {order}\n" in failure
    assert f'orders.{order} is "open"' in failure
    assert f"tool call: cancel(order='{order}')" in success and "score: 1 " in success
    shown = " ".join(request.messages[-1].text for request in writer.requests)
    assert not any(case.scenario in shown for case in agent.cases.list("heldout"))
    assert all("edits" in request.output_schema["properties"] for request in writer.requests)

    assert (outcome.verdict, agent.versions.get().examples) == ("approved", ())
    assert 0 < outcome.user_usage.calls < outcome.usage.calls
