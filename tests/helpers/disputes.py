"""Traffic with no labels, on which two prompts mostly agree. An input's first word says how each of them does."""

import json

from agent_self_improvement._util.loop import wait_for

OLD, NEW = "Answer.\n", "Answer with care.\n"
RIGHT = "right"
ANSWERS = {"agree": (RIGHT, RIGHT), "fix": ("wrong", RIGHT), "break": (RIGHT, "wrong"), "both": ("wrong", "false")}


def is_new(request):
    return "with care" in request.messages[0].text


def script(request):
    return ANSWERS[request.messages[-1].text.split()[0]][is_new(request)]


def inputs(**counts):
    return [f"{kind.rstrip('_')} {number}" for kind, count in counts.items() for number in range(count)]


def logged(agent, texts):
    path = agent.folder / "log.jsonl"
    path.write_text("".join(json.dumps({"input": text, "output": "as it was logged"}) + "\n" for text in texts))
    agent.runs.import_file(path)


def honestly(pair):
    return "a" if pair.a == RIGHT else "b" if pair.b == RIGHT else "neither"


def perversely(pair):
    return {"a": "b", "b": "a"}[honestly(pair)]


def pick(agent, proposal_id, choose=honestly, most=1000, **options):
    shown = []
    while len(shown) < most and (pair := wait_for(agent.picks.next(proposal_id, **options))):
        shown.append(pair)
        wait_for(agent.picks.pick(proposal_id, pair.case_id, choose(pair)))
    return shown
