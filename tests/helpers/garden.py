"""Free text with no right answer. People like a reply that holds a step to take, and so does a sound judge."""

import json
import re

from agent_self_improvement._util.loop import wait_for
from tests.helpers import desk

STEP = "Next, water it."
PLAIN, HELPFUL = "Answer gardeners.\n", "Answer gardeners. Give a step.\n"
RUBRIC = "A good answer gives a step to take.\n"


def sound(a, b):
    return "same" if (STEP in a) == (STEP in b) else "a" if STEP in a else "b"


def script(judge=sound):
    def reply(request):
        brief, *_, asked = (message.text for message in request.messages)
        fields = re.findall(r'"(\w+)":', brief)
        if "criteria" in fields:
            return json.dumps({"criteria": ["gives a step to take", "gives a step to take", "mails jo@example.com"]})
        if "edits" in fields:
            return desk.editing("Give a step.")
        if "better" in fields:
            return json.dumps({"better": judge(*(json.loads(asked)[side]["reply"] for side in "ab"))})
        if "verdict" in fields:
            return json.dumps({"verdict": "pass" if STEP in asked else "fail"})
        return f"It is stressed. {STEP if 'Give a step' in brief or 'fern' in asked else ''}".strip()

    return reply


def traffic(agent, count, rated_every=1, start=0, user=lambda number: None):
    runs = []
    for number in range(start, start + count):
        runs.append(run := agent.run(f"Why is {('fern', 'cactus')[number % 2]} {number} ill?", user=user(number)))
        if rated_every and number % rated_every == 0:
            agent.feedback(run.id, rating=float(STEP in run.output), user=run.user)
    return runs


def asking(requests, field):
    return [request for request in requests if request.output_schema and field in request.output_schema["properties"]]


def pick(agent, proposal_id, choose=sound, most=1000):
    shown = []
    while len(shown) < most and (pair := wait_for(agent.picks.next(proposal_id))):
        shown.append(pair)
        wait_for(agent.picks.pick(proposal_id, pair.case_id, choose(pair.a, pair.b)))
    return shown, wait_for(agent.picks.weigh(proposal_id))
