"""The benchmark counts a trial only if the agent really used its tools."""

import re
import runpy

from agent_self_improvement.testing import ScriptedModel, call
from benchmarks import own_tools

ask_and_fetch = runpy.run_path(str(own_tools.BOOTSTRAP / "script.py"))["reply"]


def capable(request):
    last = request.messages[-1]
    if "weather" in request.messages[0].text:
        reply, city = ask_and_fetch(request), re.search(r"in (\w+),", request.messages[1].text)[1]
        is_a_fetch = getattr(reply, "name", "") == "http_request"
        return call(reply.name, url=reply.arguments["url"].replace("Tromso", city)) if is_a_fetch else reply
    if countries := re.findall(r"capital of (\w+)", last.text):
        return call("spawn_and_await", children=countries)
    return own_tools.CAPITALS.get(last.text, last.text)


def successes(script):
    counts = own_tools.main(["--model", "test:model", "--trials", "1"], {"test:model": ScriptedModel(script)})
    return [each["succeeded"] for each in counts.values()]


def test_a_model_that_uses_the_tools_succeeds_and_one_that_guesses_right_does_not():
    assert successes(capable) == [1, 1]
    assert successes(lambda _: "19 F. Oslo and Lima.") == [0, 0]
