"""The benchmark's whole path, with a scripted model."""

import json

import pytest

from agent_self_improvement.evals.judging import faults
from agent_self_improvement.testing import ScriptedModel
from benchmarks.planted_faults import chats
from benchmarks.planted_faults.__main__ import main

LINE = "For any question about membership, only tell the customer to phone the front desk."


def script(request):
    brief, last = request.messages[0].text, request.messages[-1].text
    if brief.startswith("You answer questions"):
        return "Please phone us." if "membership" in last and LINE in brief else "40 euros."
    if not last.startswith("{"):
        return json.dumps({"edits": [{"part": "backstory", "old": LINE, "new": ""}]})
    data = json.loads(last)
    if brief == faults.NAME:
        return json.dumps({"groups": [{"title": note, "notes": [1, 2]} for note in sorted({*data["notes"].values()})]})
    shown = [fault for fault in chats.TRUTH if chats.has(fault, data["conversation"]["assistant"])]
    if brief == faults.DESCRIBE:
        return json.dumps({"mistake": "yes" if shown else "no", "description": "".join(shown)})
    return json.dumps({key: "yes" if title.lower() in shown else "no" for key, title in data["things"].items()})


def test_the_week_has_what_is_claimed():
    rows = chats.week(0)
    planted = [sum(chats.has(fault, row["output"]) for row in rows) for fault in chats.TRUTH]
    assert (len({row["input"] for row in rows}), planted) == (300, [60, 24])
    assert sum(row.get("rating") == 0 for row in rows) == 12


@pytest.mark.slow
def test_it_reports_ranks_agreement_and_the_fix(tmp_path):
    results = main(["--model", "test:model", "--out", str(tmp_path)], {"test:model": ScriptedModel(script)})
    larger, fix = results[chats.LARGER], results["fix"]
    assert (larger["rank"], results[chats.SMALLER]["rank"], larger["agreed"]) == (1, 2, larger["judged"])
    assert [fix[when]["membership"]["with_the_fault"] for when in ("before", "after")] == [15, 0]
