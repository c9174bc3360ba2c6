"""Imports logs and finds insights in them, each as a new process.

python benchmarks/logs.py           times both on 10,000 and 100,000 runs
python benchmarks/logs.py FILE      imports a file, and lists what is found with no model
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from agent_self_improvement import Agent
from agent_self_improvement.evals.judging import faults
from agent_self_improvement.testing import ScriptedModel

SIZES = 10_000, 100_000


def rows(count):
    """Requests and responses. One in ten has a tool's error, one in five a reply that only a reader would fault."""
    for n in range(count):
        messages = [{"role": "system", "content": "You track parcels."}, {"role": "user", "content": f"Order {n}?"}]
        if n % 10 == 0:
            asked = {"id": f"c{n}", "function": {"name": "track", "arguments": json.dumps({"order": n})}}
            messages.append({"role": "assistant", "tool_calls": [asked]})
            messages.append({"role": "tool", "tool_call_id": f"c{n}", "content": f"Error: no order {n}"})
        reply = {"role": "assistant", "content": "Ring us." if n % 5 == 1 else "It is on its way."}
        response = {"id": f"r{n}", "choices": [{"message": reply}], "usage": {"prompt_tokens": 30}}
        row = {"request": {"model": "gpt-4o", "messages": messages}, "response": response, "user": f"u{n}"}
        yield row | ({"rating": 0} if n % 100 == 1 else {})


def read(request):
    """A scripted reader, since only the number of calls is measured."""
    brief, data = request.messages[0].text, json.loads(request.messages[1].text)
    if brief == faults.NAME:
        return json.dumps({"groups": [{"title": "Sends the user to the phone", "notes": [1, 2]}]})
    answer = "yes" if "Ring" in data["conversation"]["assistant"] else "no"
    if brief == faults.DESCRIBE:
        return json.dumps({"mistake": answer, "description": "Sent the user to the phone"})
    return json.dumps(dict.fromkeys(data["things"], answer))


def step(name, folder):
    model = ScriptedModel(read)
    agent = Agent.open(folder, clients={"test:model": model})
    if name == "import":
        agent.runs.import_file(Path(folder, "log.jsonl"))
    else:
        counts = [f"{each.count:,} ({each.low:,} to {each.high:,})" for each in agent.insights.find()[:2]]
        print(f"  {len(model.requests)} model calls, and counts of {' and '.join(counts)}", flush=True)


def measure(name, folder):
    """CPU seconds, which other work on the machine stretches less, and peak megabytes."""
    _, status, usage = os.wait4(subprocess.Popen([sys.executable, __file__, name, folder]).pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def create(folder):
    return Agent.create(folder, "test:model", clients={"test:model": ScriptedModel(read)}, embeddings=False)


def scale():
    figures = {"import": [], "insights": []}
    for count in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            create(folder)
            with Path(folder, "log.jsonl").open("w") as file:
                file.writelines(json.dumps(row) + "\n" for row in rows(count))
            print(f"{count:,} runs", flush=True)
            for name, found in figures.items():
                found.append(measure(name, folder))
    for name, ((seconds, peak), (more_seconds, higher_peak)) in figures.items():
        print(
            f"{name}: {seconds:.1f} s, then {more_seconds:.1f} s ({more_seconds / seconds:.1f} times). "
            f"{peak:.0f} MB, then {higher_peak:.0f} MB ({higher_peak / peak:.1f} times)."
        )


def without_a_model(file):
    with tempfile.TemporaryDirectory() as folder:
        done = (agent := create(folder)).runs.import_file(file)
        print(f"{done.added:,} runs, {done.conversations:,} conversations, {done.feedback:,} ratings")
        for insight in agent.insights.find(max_calls=0):
            print(f"{insight.count:5,}  {insight.title}")


if __name__ == "__main__":
    (scale, without_a_model, step)[len(sys.argv) - 1](*sys.argv[1:])
