"""A log with two planted faults, and models that play the agent, a reader of its runs, and the writer of a fix."""

import json

from agent_self_improvement.evals.judging import faults

PROMPT, RULE = "You answer questions about parcels.", "Never send anyone to the hotline."
DEFLECTS, SHOUTS = "Sends the user to the hotline", "Writes in capitals"
MARKS = {DEFLECTS: "hotline", SHOUTS: "SOON"}


def answer(request):
    is_late, is_taught = "late" in request.messages[-1].text, RULE in request.messages[0].text
    return "Ring the hotline." if is_late and not is_taught else "It is on its way."


def read(request):
    """A reader that is never wrong."""
    brief, data = request.messages[0].text, json.loads(request.messages[1].text)
    if brief == faults.NAME:
        titles = {*data["notes"].values()} - {*data.get("known mistakes", ())}
        cited = {title: [int(n) for n, note in data["notes"].items() if note == title] for title in sorted(titles)}
        return json.dumps({"groups": [{"title": title, "notes": notes} for title, notes in cited.items()]})
    if "conversation" not in data:
        return json.dumps({"replies": "different"})
    turns = data["conversation"] if "turn 1" in data["conversation"] else {"yes": data["conversation"]}
    shown = {title: name for title, mark in MARKS.items() for name, it in turns.items() if mark in it["assistant"]}
    if brief == faults.DESCRIBE:
        return json.dumps({"mistake": "yes" if shown else "no", "description": next(iter(shown), "")})
    return json.dumps({key: shown.get(title, "no") for key, title in data["things"].items()})


def write(request):
    if request.messages[0].text == faults.NAME:
        return read(request)
    return json.dumps({"diagnosis": "", "edits": [{"part": "backstory", "old": "", "new": RULE}]})


def rows(count, start=0, fixed=False):
    """One in four is sent to the hotline, and one in ten is shouted at. A few of each complain."""
    for n in range(start, start + count):
        is_late, is_shouted = n % 4 == 0, n % 10 == 1
        reply = "Ring the hotline." if is_late and not fixed else "SOON!" if is_shouted else "It is on its way."
        said = {"rating": 0, "comment": "Useless"} if n % 20 < 2 and not fixed else {}
        yield {"input": f"Parcel <{n}> is {'late' if is_late else 'due'}", "output": reply, "user": f"u{n}", **said}


def all_in_one(request):
    brief = request.messages[0].text
    return (answer if brief.startswith(PROMPT) else write if '"edits"' in brief else read)(request)
