"""Stands in for a model. It decides from the last tool result alone, so a new process finds it where it was."""

import json
import re

from agent_self_improvement.testing import call


def reply(request):
    last = request.messages[-1]
    fetch = call("http_request", url=re.search(r"http://[\d.:]+", request.messages[0].text)[0] + "/Tromso")
    match last.answers and last.answers.name:
        case None:
            return call("workflow_inspect")
        case "workflow_inspect" if "http_request" in json.loads(last.text)["tools"]:
            return fetch
        case "workflow_inspect":
            return call(
                "workflow_modify", action="add_node", params={"type": "http_request"}, reason="For the weather."
            )
        case "workflow_modify":
            return after_asking(json.loads(last.text))
        case "memory_write":
            return fetch
        case "http_request":
            return f"It is {json.loads(last.text.splitlines()[-1])['fahrenheit']} F now."
        case "code_execute":
            return f"I may not look it up, but this morning it was {last.text.strip()} F."


def after_asking(proposal):
    if proposal["status"] == "review":
        return call("workflow_modify", action="wait", params={"proposal_id": proposal["proposal_id"]})
    if proposal["status"] == "approved":
        return call("memory_write", key="http", value="I can now make HTTP requests.", reason="A person granted it.")
    return call("code_execute", code="print(-4 * 9 / 5 + 32)")
