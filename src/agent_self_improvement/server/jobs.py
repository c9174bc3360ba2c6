"""The jobs that the page shows: its own stored ones, automatic cycles, and the commands that hold a lease."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from agent_self_improvement.agent import Agent
from agent_self_improvement.contracts.errors import Conflict, InputError, NotFound
from agent_self_improvement.contracts.stored.jobs import JobRequest
from agent_self_improvement.views.jobs import JobDetail, JobView, ProposalState
from agent_self_improvement.worker.jobs.queue import JOBS_KEPT

SECONDS_TO_BE_TAKEN, SECONDS_TO_BE_CHECKED = 5, 25
"""These end the wait only if no worker is free, or the one that took the job is stuck."""
POLL_SECONDS = 0.02
REFUSALS = {"not_found": NotFound, "conflict": Conflict, "invalid": InputError}


@dataclass(frozen=True)
class Jobs:
    _agent: Agent

    def list(self) -> Sequence[JobView]:
        """The newest first."""
        cycles = self._agent.cycles.list(JOBS_KEPT)
        leases = {lease.id: lease for lease in self._agent.jobs.elsewhere() if lease.record_id is None}
        # A cycle's lease goes a moment before its ending is stored, so the lease cannot say that it was cut off.
        has_ended = self._agent.jobs.processes.has_ended
        running = next((each.id for each in cycles[:1] if not (each.ended_at or has_ended(each.owner))), None)
        views = [
            *map(JobView.of_record, self._agent.job_queue.list()),
            *(JobView.of_cycle(each, leases.get(each.id), is_running=each.id == running) for each in cycles),
            *(JobView.of_lease(lease) for lease in leases.values() if lease.kind != "cycle"),
        ]
        states = self.states_of(view.proposal_id for view in views if view.proposal_id)
        views = [view.model_copy(update={"proposal": states.get(view.proposal_id or "")}) for view in views]
        return sorted(views, key=lambda view: view.started_at, reverse=True)

    def states_of(self, proposal_ids: Iterable[str]) -> dict[str, ProposalState]:
        states, activations = {}, self._agent.versions.activations()
        for proposal_id in dict.fromkeys(proposal_ids):
            with suppress(NotFound):
                states[proposal_id] = ProposalState.of(self._agent.proposals.get(proposal_id), activations)
        return states

    def start(self, title: str, request: JobRequest) -> JobView:
        """Bad input fails a job as soon as it starts. That is raised here, so that the request is refused."""
        queue = self._agent.job_queue
        job, submitted = queue.submit(title, request), time.monotonic()
        while job.is_checking_its_input:
            if time.monotonic() - submitted > (SECONDS_TO_BE_CHECKED if job.attempts else SECONDS_TO_BE_TAKEN):
                break
            time.sleep(POLL_SECONDS)
            job = queue.get(job.id) or job
        if refusal := job.refusal:
            queue.remove(job.id)
            raise REFUSALS[refusal.kind](job.error or "", code=refusal.code, **refusal.facts)
        return self._find(job.id)

    def get(self, job_id: str) -> JobDetail:
        view, record = self._find(job_id), self._agent.job_queue.get(job_id)
        return JobDetail.copy_from(view, candidates=record.candidates if record else ())

    def cancel(self, job_id: str) -> JobView:
        view = self._find(job_id)
        self._agent.jobs.cancel(job_id)
        is_stored = self._agent.job_queue.get(job_id) is not None
        return self._find(job_id) if is_stored else view.model_copy(update={"status": "cancelled"})

    def _find(self, job_id: str) -> JobView:
        for view in self.list():
            if view.id == job_id:
                return view
        raise NotFound(f"There is no job {job_id!r}. Only the latest {JOBS_KEPT} are kept.")
