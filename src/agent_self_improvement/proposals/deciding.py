"""The job in which a person acts on a proposal that is already filed."""

from contextlib import AbstractAsyncContextManager

from agent_self_improvement.contracts.jobs import Job, Progress
from agent_self_improvement.evals.jobs import JobOptions
from agent_self_improvement.proposals.pipeline import Pipeline


def deciding(pipeline: Pipeline, progress: Progress | None) -> AbstractAsyncContextManager[Job]:
    return pipeline.leases.holding("decision", JobOptions(progress=progress).job(pipeline.settings.limits))
