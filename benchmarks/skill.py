"""Improves the skill in examples/skill with a real model, and scores it on tasks that the search never saw.

    python -m benchmarks.skill [--model M] [--writer-url URL --writer-model NAME]

The example's command reaches the model through a loopback server. Replies are cached, so running it again resumes.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from agent_self_improvement import Agent
from agent_self_improvement.cli.output.terminal import watching
from benchmarks.peers.__main__ import SECONDS_A_CALL, create_catalog, writer_name
from benchmarks.peers.meter import Meter

EXAMPLE, SKILL, WRITER = Path(__file__).parents[1] / "examples/skill", "branch-names/SKILL.md", "bench:writer"


@contextmanager
def serving(meter):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            reply = meter.ask(asked["messages"], asked["max_tokens"], temperature=asked["temperature"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": reply.message.text}}]}).encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def git(folder, *arguments):
    who = "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"
    return subprocess.run(["git", *who, *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def create(folder, writer):
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(
        EXAMPLE, folder, ignore=shutil.ignore_patterns("*.csv")
    )  # The tasks stay out of the command's reach.
    room = {"context_tokens": writer.endpoint.context_tokens, "max_output_tokens": writer.longest_reflection}
    agent = Agent.create(
        folder,
        WRITER,
        clients={WRITER: writer},
        models={WRITER: room},
        files=[SKILL],
        command=f"{shlex.quote(sys.executable)} -S agent.py",
        scorer="command:sh check.sh",
        limits={"concurrency": 2, "model_seconds": SECONDS_A_CALL},
    )
    for arguments in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "Start")):
        git(folder, *arguments)
    return agent


def right(agent, name, tasks):
    with watching() as progress:
        card = agent.eval(tasks / "unseen.csv", progress=progress)
    passed = [result.evaluation.passed for result in card.results]
    print(f"{name}: {sum(passed)} of {card.cases} unseen tasks, with {card.errors} errors", flush=True)
    return passed


def parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--writer-url", help="an OpenAI-compatible server that writes the edits")
    parser.add_argument("--writer-model", help="the model to ask that server for")
    parser.add_argument("--max-calls", type=int, default=300)
    parser.add_argument("--tasks", type=Path, default=EXAMPLE, help="the folder of tasks.csv and unseen.csv")
    parser.add_argument("--out", type=Path, default=Path(".bench/skill"))
    parser.set_defaults(at_once=1)
    return parser.parse_args(arguments)


def main(arguments=None, clients=None):
    options = parse(arguments)
    catalog, files = create_catalog(options, clients or {}), (options.out / "replies", options.out / "exchanges.jsonl")
    meter = Meter(catalog, options.model, *files, "agent")
    writer = Meter(catalog, writer_name(options) if options.writer_url else options.model, *files, "writer")
    with serving(meter) as url:
        os.environ["MODEL_URL"] = url
        agent = create(options.out / "repository", writer)
        agent.cases.add(options.tasks / "tasks.csv")
        before = right(agent, "Before", options.tasks)
        with watching() as progress:
            outcome = agent.improve(max_calls=options.max_calls, progress=progress)
        print(outcome.summary, *outcome.reasons, f"Spent {outcome.usage}.", sep="\n", flush=True)
        if outcome.proposal_id:
            agent.reports.write(agent.reports.get(outcome.proposal_id), options.out / "report.md")
        after = right(agent, "After", options.tasks)
    fixed, broken = (sum(old != new == now for old, new in zip(before, after, strict=True)) for now in (True, False))
    print(f"Fixed {fixed}, and broke {broken}.", git(agent.folder, "diff") or "The skill was not changed.", sep="\n")
    return sum(before), sum(after)


if __name__ == "__main__":
    main()
