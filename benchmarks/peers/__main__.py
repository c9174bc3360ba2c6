"""Compares `asi` with its peers on one task: one model server, one meter, the same cases, and an untouched test file.

    python -m benchmarks.peers FOLDER [--only asi,gepa] [--model M] [--max-calls N] [--at-once N] [--refit]

It prints a table, and writes `plot.svg` beside the results. Running it again resumes.
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks.peers import baselines, figures, ours, with_dspy, with_gepa
from benchmarks.peers.meter import Meter, Reading
from benchmarks.peers.task import Task

SYSTEMS = {
    "start": baselines.starting_prompt,
    "no-model": baselines.no_model,
    "asi": ours.asi,
    "asi-shortcuts": ours.asi_with_shortcuts,
    "knn": with_dspy.knn_few_shot,
    "mipro": with_dspy.mipro,
    "gepa": with_gepa.gepa,
}
"""Each learns, and then yields a name and a function that answers. It may learn more, and yield again."""


@dataclass(frozen=True)
class Setup:
    task: Task
    meter: Meter
    folder: Path
    max_calls: int
    refit: bool


def measure(system, setup):
    task, meter = setup.task, setup.meter
    learning, last = Reading(), meter.read()
    for name, answer in system(setup):
        learned = meter.read()
        learning += learned - last
        with ThreadPoolExecutor(meter.at_once) as pool:
            right = sum(map(task.is_right, task.test, pool.map(answer, (row["input"] for row in task.test))))
        last = meter.read()
        print(f"{name}: {right} of {len(task.test)}", flush=True)
        row = {"right": right, "cases": len(task.test), "learning": vars(learning), "answering": vars(last - learned)}
        yield name, row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", type=Path)
    parser.add_argument("--only", type=lambda text: text.split(","), default=[*SYSTEMS], help=", ".join(SYSTEMS))
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--max-calls", type=int, default=800, help="for asi and GEPA to learn with")
    parser.add_argument("--at-once", type=int, default=1, help="calls in a batch: quicker when replies are long")
    parser.add_argument("--refit", action="store_true", help="also score asi after `improve --refit`")
    parser.add_argument("--out", type=Path, default=Path(".bench"))
    options = parser.parse_args()
    if unknown := {*options.only} - {*SYSTEMS}:
        parser.error(f"Unknown: {', '.join(unknown)}. Choices: {', '.join(SYSTEMS)}.")
    if not (options.task / "prompt.txt").exists():
        parser.error(f"{options.task} has no prompt.txt. docs/benchmarks.md says how to make a task's folder.")

    folder = options.out / options.task.resolve().name / options.model.rpartition("/")[2]
    folder.mkdir(parents=True, exist_ok=True)
    setup = Setup(
        Task(options.task),
        Meter(options.model, folder / "replies", options.at_once),
        folder,
        options.max_calls,
        options.refit,
    )
    file = folder / f"results-{options.max_calls}{'-refit' if options.refit else ''}.json"
    done = json.loads(file.read_text()) if file.exists() else {}
    for key in options.only:
        if key not in done:
            done[key] = dict(measure(SYSTEMS[key], setup))
            file.write_text(json.dumps(done, indent=1))
    results = {name: row for key in SYSTEMS for name, row in done.get(key, {}).items()}
    print(*figures.table(results), sep="\n")
    (folder / "plot.svg").write_text("\n".join(figures.plot(results)) + "\n")


if __name__ == "__main__":
    main()
