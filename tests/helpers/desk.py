"""A toy help desk. Its scripted model is right on a topic only if the prompt names it or shows an example of it."""

import json
import re

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.jobs import Progress

TOPICS = ("billing", "shipping", "returns", "account", "sales")
WRONG = "no idea"


def knowing(*topics):
    return f"Route the ticket. You know: {' '.join(topics)}.\n"


UNTAUGHT, ALL_KNOWING = knowing(), knowing(*TOPICS)


def cases(count, topics=TOPICS, start=0, **fields):
    numbers = range(start, start + count)
    chosen = (topics[number % len(topics)] for number in numbers)
    return [
        {"input": f"Please look at ticket {number} about {topic} today", "expected": f"{topic}_team", **fields}
        for number, topic in zip(numbers, chosen, strict=True)
    ]


def topic_of(text):
    found = re.search(r"about (\w+)", text)
    return found and found[1]


def answer(request):
    *earlier, asked = request.messages
    topic = topic_of(asked.text)
    told = topic and any(topic in turn.text for turn in earlier if turn.role != "user")
    return f"{topic}_team" if told else WRONG


def editing(*edits):
    """A writer's reply. An edit is (part, old, new), or a rule to add to the backstory."""
    triples = (("backstory", "", each) if isinstance(each, str) else each for each in edits)
    written = [{"part": part, "old": old, "new": new, "reason": new, "runs": [1]} for part, old, new in triples]
    return json.dumps({"diagnosis": "", "edits": written})


def texts(requests):
    return "\n".join(turn.text for request in requests for turn in request.messages)


def inputs(agent, side):
    return {case.input for case in agent.cases.list(side)}


def asked(requests):
    return [request.messages[-1].text for request in requests]


def gate(outcome, name):
    return next(result for result in outcome.proposal.verdict.gates if result.gate == name)


class Notes(Progress):
    """Remembers how many calls the model had had when each note came."""

    def __init__(self, model):
        self._model, self._notes = model, []

    def note(self, text, **fields):
        self._notes.append((text, len(self._model.requests)))

    def calls_before(self, phrase):
        return next(calls for text, calls in self._notes if phrase in text)


def approve(agent, outcome):
    return wait_for(agent.proposals.approve(outcome.proposal_id))


def adopt(agent, **edit):
    """Activates an edit on the operator's word."""
    return approve(agent, agent.propose(**edit))
