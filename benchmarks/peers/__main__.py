"""Compares `asi` with its peers on one task: the same models and meters, the same cases, and an untouched test file.

    python -m benchmarks.peers FOLDER [--only asi,gepa] [--model M] [--writer-url URL --writer-model NAME]

It prints a table, and saves each run in a folder of its own. Running it again resumes.
"""

import argparse
import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from agent_self_improvement.composition_root import create_runtime_family
from agent_self_improvement.contracts.errors import AsiError
from agent_self_improvement.contracts.settings import Settings
from benchmarks.peers import baselines, figures, ours, with_dspy, with_gepa
from benchmarks.peers.meter import Meter, Reading
from benchmarks.peers.task import Task

SYSTEMS = {
    "start": baselines.starting_prompt,
    "no-model": baselines.no_model,
    "asi": ours.asi,
    "asi-shortcuts": ours.asi_with_shortcuts,
    "asi-gepa": ours.asi_with_gepa,
    "knn": with_dspy.knn_few_shot,
    "mipro": with_dspy.mipro,
    "gepa": with_gepa.gepa,
}
"""Each learns, and then yields a name and a function that answers. It may learn more, and yield again."""
WITHOUT_A_SEARCH = {"start", "no-model", "knn"}

WRITER_CONTEXT_TOKENS, WRITER_REPLY_TOKENS, SECONDS_A_CALL = 200_000, 16_000, 3600
ROWS_BETWEEN_REPORTS = 10


@dataclass(frozen=True)
class Setup:
    task: Task
    meter: Meter
    writer: Meter | None
    """None if the agent's model writes."""
    folder: Path
    """This run's own."""
    max_calls: int
    refit: bool

    def read_meters(self):
        return self.meter.read(), self.writer.read() if self.writer else Reading()


def measure(system, setup):
    learning, (last, _) = Reading(), setup.read_meters()
    for name, answer in system(setup):
        learned, written = setup.read_meters()
        learning += learned - last
        results = score(name, answer, setup)
        last = setup.meter.read()
        row = {
            "right": sum(result["score"] == 1 for result in results),
            "mean": sum(result["score"] for result in results) / len(results),
            "cases": len(results),
            "learning": vars(learning),
            "writing": {"calls": written.calls, "tokens": written.tokens, "cached": written.cached},
            "answering": vars(last - learned),
        }
        yield name, row | {"results": results}


def score(name, answer, setup):
    task, results = setup.task, []
    pool = ThreadPoolExecutor(setup.meter.endpoint.concurrency)
    try:
        for row, given in zip(task.test, pool.map(answer, (row["input"] for row in task.test)), strict=True):
            value, reason = task.mark(row, given)
            results.append(row | {"answer": given, "score": value, "reason": reason})
            if len(results) % ROWS_BETWEEN_REPORTS == 0 or len(results) == len(task.test):
                right = sum(result["score"] == 1 for result in results)
                print(f"{name}: {right} right of {len(results)}, out of {len(task.test)} test rows", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def run(key, options, catalog):
    folder = run_folder(key, options)
    with FileLock(f"{folder}.lock"):
        if (folder / "results.json").exists() and not options.again:
            return
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        print(f"Running {key} in {folder}", flush=True)
        files = options.out / "replies", folder / "exchanges.jsonl"
        meter = Meter(catalog, options.model, *files, "agent")
        writer = Meter(catalog, writer_name(options), *files, "writer") if options.writer_url else None
        setup = Setup(Task(options.task), meter, writer, folder, options.max_calls, options.refit)
        rows = dict(measure(SYSTEMS[key], setup))
        (folder / "results.partial").write_text(json.dumps(rows, indent=1))
        (folder / "results.partial").replace(folder / "results.json")


def task_folder(options):
    return options.out / options.task.resolve().name / file_name(options.model.rpartition("/")[2])


def run_folder(key, options):
    search = [str(options.max_calls), options.writer_model, "refit" * options.refit]
    return task_folder(options) / file_name("-".join([key, *filter(None, () if key in WITHOUT_A_SEARCH else search)]))


def file_name(text):
    return re.sub(r"[^\w.-]", "-", text)


def writer_name(options):
    return f"openai-compatible:{options.writer_model}"


def create_catalog(options, clients):
    models = {options.model: {"concurrency": options.at_once}}
    if options.writer_url:
        models[writer_name(options)] = {
            "base_url": options.writer_url,
            "context_tokens": WRITER_CONTEXT_TOKENS,
            "max_output_tokens": WRITER_REPLY_TOKENS,
        }
    settings = Settings(model=options.model, models=models, limits={"model_seconds": SECONDS_A_CALL})
    return create_runtime_family("default").llm_factory.create_catalog(settings, os.environ, clients)


def parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", type=Path)
    parser.add_argument("--only", type=lambda text: text.split(","), default=[*SYSTEMS], help=", ".join(SYSTEMS))
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--writer-url", help="an OpenAI-compatible server that writes the edits")
    parser.add_argument("--writer-model", help="the model to ask that server for")
    parser.add_argument("--max-calls", type=int, default=600, help="for asi and GEPA to learn with")
    parser.add_argument("--at-once", type=int, default=1, help="calls in a batch: quicker when replies are long")
    parser.add_argument("--refit", action="store_true", help="also score asi after `improve --refit`")
    parser.add_argument("--again", action="store_true", help="replace finished runs; cached replies are still used")
    parser.add_argument("--out", type=Path, default=Path(".bench"))
    options = parser.parse_args(arguments)
    if unknown := {*options.only} - {*SYSTEMS}:
        parser.error(f"Unknown: {', '.join(unknown)}. Choices: {', '.join(SYSTEMS)}.")
    if not (options.task / "prompt.txt").exists():
        parser.error(f"{options.task} has no prompt.txt. docs/benchmarks.md says how to make a task's folder.")
    if bool(options.writer_url) != bool(options.writer_model):
        parser.error("Give both --writer-url and --writer-model, or neither.")
    if options.at_once < 1:
        parser.error("--at-once must be 1 or more.")
    return options


def main(arguments=None, clients=None):
    options = parse(arguments)
    catalog = create_catalog(options, clients or {})
    task_folder(options).mkdir(parents=True, exist_ok=True)
    for key in options.only:
        run(key, options, catalog)
    files = (run_folder(key, options) / "results.json" for key in SYSTEMS)
    results = {name: row for file in files if file.exists() for name, row in json.loads(file.read_bytes()).items()}
    if results:
        print(*figures.table(results), "", *figures.differences(results), sep="\n")
        (task_folder(options) / "plot.svg").write_text("\n".join(figures.plot(results)) + "\n")


if __name__ == "__main__":
    try:
        main()
    except AsiError as error:
        raise SystemExit(str(error)) from None
