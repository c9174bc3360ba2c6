"""Measures how well the confidence score tells right answers from wrong ones, on live traffic.

    python benchmarks/confidence.py AGENT FILE --folder COPY [--rows N]

It copies the agent's folder, turns scoring on in the copy, and streams the first rows of a CSV file that has the
columns `input` and `expected`. Each row is scored before its answer is given as feedback. Use rows that the agent has
not seen. Running again resumes.
"""

import argparse
import csv
import json
import shutil
from pathlib import Path

import numpy as np
import tomlkit

from agent_self_improvement import Agent

THRESHOLDS = (0.3, 0.5, 0.7, 0.8, 0.9)


def open_copy(original, folder, samples, clients=None):
    if not folder.exists():
        settings = tomlkit.parse((original / "asi.toml").read_text())
        if "database" in settings:
            raise SystemExit("This agent sets `database`, so a copy might write to its store. Use one that does not.")
        settings["confidence"] = {"record": True, "samples": samples}
        shutil.copytree(original, folder)
        (folder / "asi.toml").write_text(tomlkit.dumps(settings))
        (folder / "confidence.jsonl").write_text("")
    if not (folder / "confidence.jsonl").exists():
        raise SystemExit(f"{folder} is not a copy that this script made. Give --folder a new name.")
    return Agent.open(folder, clients=clients)


def stream(agent, file, rows):
    log = agent.folder / "confidence.jsonl"
    done = len(log.read_text().splitlines())
    with file.open(newline="", encoding="utf-8-sig") as cases, log.open("a") as out:
        for row in list(csv.DictReader(cases))[done:rows]:
            run = agent.run(row["input"])
            agent.feedback(run.id, expected=row["expected"])
            is_right = run.output.strip().casefold() == row["expected"].strip().casefold()
            scored = run.scored.model_dump(include={"confidence", "is_calibrated", "signals"}) if run.scored else {}
            print(json.dumps({"right": is_right, "calls": run.usage.calls, **scored}), file=out, flush=True)
    return [json.loads(line) for line in log.read_text().splitlines()[:rows]]


def auroc(scores, right):
    """The chance that a right answer outscores a wrong one. A tie counts half."""
    gaps = np.subtract.outer(np.asarray(scores)[right], np.asarray(scores)[~right])
    return f"{(np.sign(gaps).mean() + 1) / 2:.3f}" if gaps.size else "undefined"


def report(name, runs):
    if not runs:
        print(f"{name}: none")
        return
    scores, right = np.array([run["confidence"] for run in runs]), np.array([run["right"] for run in runs])
    alone = (
        f"{each} {auroc([run['signals'][each] for run in runs], right)}"
        for each in ("agreement", "closeness", "support")
    )
    print(f"{name}: {len(runs)}, {right.mean():.1%} right")
    print(f"  AUROC {auroc(scores, right)} (each signal alone: {', '.join(alone)})")
    print(f"  Brier {np.mean((scores - right) ** 2):.3f}, against {right.var():.3f} for these runs' own base rate")
    for threshold in THRESHOLDS:
        kept = right[scores >= threshold]
        accuracy = f"{kept.mean():.1%} of the {len(kept)} kept are right" if len(kept) else "none are kept"
        print(f"  at {threshold}: {1 - len(kept) / len(runs):.1%} would ask, and {accuracy}")


def main(arguments=None, clients=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent", type=Path)
    parser.add_argument("file", type=Path)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--samples", type=int, default=3)
    options = parser.parse_args(arguments)
    runs = stream(open_copy(options.agent, options.folder, options.samples, clients), options.file, options.rows)
    scored = [run for run in runs if run.get("confidence") is not None]
    print(f"{len(runs)} runs, {sum(run['calls'] for run in runs):,} model calls")
    report("Scored", scored)
    report("Scored once calibrated", [run for run in scored if run["is_calibrated"]])


if __name__ == "__main__":
    main()
