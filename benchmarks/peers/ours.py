"""`asi` with its default settings, as a user would run it."""

import json
import shutil
from unittest.mock import patch

from agent_self_improvement import Agent
from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.cli.output.terminal import watching
from agent_self_improvement.contracts.ids import ProposalId
from benchmarks.peers.task import as_calls

MODEL, WRITER = "bench:model", "bench:writer"


def asi(setup):
    yield from _improved(setup, "asi")


def asi_with_gepa(setup):
    yield from _improved(setup, "asi, GEPA optimiser", optimizer="gepa")


def asi_with_shortcuts(setup):
    if setup.task.scorer == "exact":
        yield from _improved(setup, "asi, shortcuts on", shortcuts=True)


def _improved(setup, name, optimizer=None, **settings):
    agent = _create(setup, settings)
    agent.cases.add(setup.task.cases)
    # A proposal's id orders the held-out cases. With a fixed one, a resumed run finds its replies in the cache.
    with watching() as progress, patch.object(ProposalId, "random", lambda: ProposalId.of("benchmark")):
        outcome = agent.improve(max_calls=setup.max_calls, optimizer=optimizer, progress=progress)
    print(*outcome.reasons, sep="\n", flush=True)
    _save(agent, outcome, setup.folder)
    yield name, _answerer(agent, setup.task)
    if outcome.verdict == "review":
        wait_for(agent.proposals.approve(outcome.proposal_id))
        yield f"{name}, its unproven finalist", _answerer(agent, setup.task)
    elif outcome.verdict == "approved" and setup.refit:
        agent.improve(refit=True)
        yield f"{name}, refitted", _answerer(agent, setup.task)


def _create(setup, settings):
    task, folder = setup.task, setup.folder / "agent"
    # A scorer may read files beside it. The test file must stay out of the agent's reach.
    shutil.copytree(
        task.folder, folder, ignore=shutil.ignore_patterns("cases.*", "test.*", "prompt.txt", "__pycache__")
    )
    folder.chmod(0o700)  # The task's own folder may be read-only.
    clients = {MODEL: setup.meter} | ({WRITER: setup.writer} if setup.writer else {})
    models = {name: _options(meter.endpoint) for name, meter in clients.items()}
    models[MODEL]["max_output_tokens"] = task.longest_reply(setup.meter.endpoint)
    return Agent.create(
        folder,
        MODEL,
        backstory=task.prompt,
        clients=clients,
        proposer_model=WRITER if setup.writer else None,
        scorer=task.scorer,
        tools=[f"tools:{name}" for name in task.tools],
        models=models,
        limits={"concurrency": setup.meter.endpoint.concurrency, "model_seconds": setup.meter.endpoint.timeout_seconds},
        # Every test row must be asked, however many runs failed before it.
        breakers={"failures": len(task.test) * 2 + 1},
        **settings,
    )


def _options(endpoint):
    names = "native_tools", "context_tokens", "max_output_tokens", "concurrency"
    return {name: getattr(endpoint, name) for name in names}


def _save(agent, outcome, folder):
    fields = {"verdict", "reasons", "version", "usage", "candidates"}
    (folder / "outcome.json").write_text(json.dumps(outcome.model_dump(mode="json", include=fields), indent=1))
    parts = agent.reports.get(outcome.proposal_id).diff if outcome.proposal_id else ()
    lines = (line for part in parts for line in (f"=== {part.name}", *part.lines))
    (folder / "change.diff").write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def _answerer(agent, task):
    def answer(text):
        run = agent.run(text)
        if run.error:
            print(f"A test run failed: {run.error}", flush=True)
        return as_calls(run.calls) if task.tools else run.output

    return answer
