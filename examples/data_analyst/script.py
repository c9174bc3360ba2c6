"""Stands in for a model. It follows whichever protocol its prompt holds, and takes its lesson from `reflect`."""

import json
import re
from statistics import mean

from agent_self_improvement.testing import call

NUMBER = r"-?\d+"


def reply(request):
    results = {turn.answers.name: turn.text for turn in request.messages if turn.answers}
    last = request.messages[-1]
    match last.answers and last.answers.name:
        case None if "[" in last.text:
            return analyse(last.text, request.messages[0].text)
        case None:
            return call("reflect")
        case "reflect" if "corrections" in json.loads(last.text)["problems"]:
            return call("read_backstory")
        case "read_backstory":
            return rewrite(json.loads(results["reflect"]), json.loads(last.text))
        case "write_backstory":
            return f"I proposed a new protocol, which is {json.loads(last.text)['status']}."
    return "I found nothing to change."


def analyse(question, backstory):
    dropped = re.findall(rf"Drop each ({NUMBER})", backstory)
    readings = [int(each) for each in re.findall(NUMBER, question.partition("[")[2]) if each not in dropped]
    return f"{mean(readings):.1f}"


def rewrite(reflection, backstory):
    correction = reflection["problems"]["corrections"]["examples"][0]["correction"]
    old_steps = re.findall(r"^\d+\. (.*)", backstory["text"], re.MULTILINE)
    steps = [f"Drop each {re.search(NUMBER, correction)[0]}, which marks a gap.", *old_steps]
    return call(
        "write_backstory",
        section="Analysis protocol",
        content="\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1)),
        reason="I averaged a placeholder as if it were a reading.",
    )
