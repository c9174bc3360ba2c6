"""Stands in for a model. It follows a procedure if its prompt holds one, and otherwise picks a strategy on a whim."""

import re

from agent_self_improvement.testing import call

WHIMS = (["search_web", "read_page"], ["search_papers", "read_abstract"])


def reply(request):
    if not request.tools:
        return '{"facts": [], "preferences": []}'  # Reflection is asking what an episode holds.
    question = next(turn.text for turn in request.messages if turn.role == "user")
    remembered = re.search(r"it has worked to call ([\w, ]+)\.", request.messages[0].text)
    strategy = remembered[1].split(", then ") if remembered else WHIMS[len(question) % 2]
    done, last = sum(turn.role == "tool" for turn in request.messages), request.messages[-1].text
    if done == len(strategy):
        return last
    (parameter,) = next(tool for tool in request.tools if tool.name == strategy[done]).parameters["properties"]
    return call(strategy[done], **{parameter: last})
