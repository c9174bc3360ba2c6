"""`asi` with its default settings, as a user would run it."""

import shutil

from agent_self_improvement import Agent
from agent_self_improvement._util.loop import wait_for
from benchmarks.peers.meter import CONTEXT_TOKENS
from benchmarks.peers.task import as_calls

MODEL = "bench:model"


def asi(setup):
    yield from _improved(setup, "asi")


def asi_with_shortcuts(setup):
    if setup.task.scorer == "exact":
        yield from _improved(setup, "asi, shortcuts on", shortcuts=True)


def _improved(setup, name, **settings):
    agent = _create(setup, name, settings)
    agent.cases.add(setup.task.cases)
    outcome = agent.improve(max_calls=setup.max_calls)
    print(*outcome.reasons, sep="\n", flush=True)
    yield name, _answerer(agent, setup.task)
    if outcome.verdict == "review":
        wait_for(agent.proposals.approve(outcome.proposal_id))
        yield f"{name}, its unproven finalist", _answerer(agent, setup.task)
    elif outcome.verdict == "approved" and setup.refit:
        agent.improve(refit=True)
        yield f"{name}, refitted", _answerer(agent, setup.task)


def _create(setup, name, settings):
    task, folder = setup.task, setup.folder / name.replace(",", "").replace(" ", "-")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    if task.tools:
        shutil.copy(task.folder / "tools.py", folder)
    options = {"native_tools": False, "context_tokens": CONTEXT_TOKENS, "max_output_tokens": task.longest_reply}
    return Agent.create(
        folder,
        MODEL,
        backstory=task.prompt,
        clients={MODEL: setup.meter},
        scorer=task.scorer,
        tools=[f"tools:{name}" for name in task.tools],
        models={MODEL: options},
        limits={"concurrency": setup.meter.at_once, "model_seconds": 3600},
        **settings,
    )


def _answerer(agent, task):
    def answer(text):
        run = agent.run(text)
        return as_calls(run.calls) if task.tools else run.output

    return answer
