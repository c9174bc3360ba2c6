"""A rollout runs a version on a case, in an environment. It goes through the same kernel as a live run."""

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.rollouts import Environment
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.runtime.answering.overrides import without_tools
from agent_self_improvement.runtime.answering.wrapped_function import capture_notice
from agent_self_improvement.runtime.durability.event_log import EventLog
from agent_self_improvement.runtime.execution import Execution, Rollout
from agent_self_improvement.runtime.kernel import Kernel


async def roll_out(kernel: Kernel, blueprint: Blueprint, case: Case, environment: Environment, job: Job) -> Run:
    """The finished run, whose `trajectory` says what happened. It is not stored among the live runs."""
    start = Run(
        id=RunId.random(),
        version=blueprint.number,
        version_id=blueprint.id,
        memory_revision=job.memory_revision or 0,
        input=case.input,
        variables=case.variables,
        brief=case.brief and without_tools(case.brief, blueprint.tools),
    )
    rollout = Rollout(case, cache_scope(case, job))
    async with environment(case) as tool_backend:
        run = await kernel.run(Execution(blueprint, EventLog(start), case.history, job.budget, rollout, tool_backend))
    if notice := capture_notice(run):
        job.announce(notice)
    return run


def cache_scope(case: Case, job: Job) -> str:
    return digest(job.cache_scope, case.id, case.stamp)
