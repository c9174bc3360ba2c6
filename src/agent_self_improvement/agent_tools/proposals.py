"""Files the agent's own proposals, and limits what it is told about them."""

from dataclasses import dataclass

from agent_self_improvement.cases import split
from agent_self_improvement.cases.visibility import own_runs
from agent_self_improvement.contracts.artifacts import Blueprint, Changes, ChangeSet
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.improvement import Submission
from agent_self_improvement.contracts.proposals import AGENT, Proposal
from agent_self_improvement.contracts.runs import owner_of
from agent_self_improvement.contracts.tools import RunContext
from agent_self_improvement.delegation.workflow_library import WorkflowLibrary
from agent_self_improvement.proposals.pipeline import Pipeline
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.versions.blueprints import Blueprints
from agent_self_improvement.versions.diff import headline
from agent_self_improvement.workflows.graph import GraphChecker

MAX_REASON_CHARACTERS = 1000
NEXT = {
    "review": "A person must approve it first. If you need it for this task, call workflow_modify now with "
    "the action wait and the proposal_id {id} in its params.",
    "pending": "It will be tested later. Carry on without it.",
    "approved": "It is now part of you.",
    "rejected": "It was not adopted. Do not ask again: carry on with the tools that you have.",
}


@dataclass(frozen=True)
class AgentProposals:
    _store: Store
    _library: WorkflowLibrary
    _blueprints: Blueprints
    _graphs: GraphChecker
    _pipeline: Pipeline

    def file(self, changes: Changes, reason: str, baseline: Blueprint, context: RunContext) -> dict[str, object]:
        """Runs the free checks, and gives the tool's result."""
        # Our summary comes first, so that a reviewer does not rely on the agent's own description.
        said = f" The agent says: {shorten(reason, MAX_REASON_CHARACTERS)}" if reason.strip() else ""
        rationale = headline(changes) + said
        submission = self._submission(changes, rationale, context)
        self._graphs.validate(self._blueprints.candidate(baseline, submission))
        self._library.count_self_change()
        proposal = self._pipeline.submit(submission, baseline)
        # Only the free checks have run, so these reasons leak nothing about held-out cases.
        objections = proposal.verdict.objections if proposal.verdict and proposal.status == "rejected" else []
        return receipt(proposal) | ({"next": " ".join(each.reason for each in objections)} if objections else {})

    def _submission(self, changes: Changes, rationale: str, context: RunContext) -> Submission:
        with self._store.read() as uow:
            seen = [case.id for text in context.host.inputs for case in split.heldout_cases_like(text, uow.cases)]
        return Submission(
            change=ChangeSet(changes=changes),
            author=AGENT,
            rationale=rationale,
            run_id=context.run_id,
            heard_from=owner_of(context),
            untrusted=context.host.has_heard_outsiders,
            studied=frozenset(seen),
            runs_seen=frozenset([context.run_id, *(run.id for run in own_runs(self._store, context))]),
        )


def receipt(proposal: Proposal) -> dict[str, object]:
    status = status_for_the_agent(proposal)
    return {
        "proposal_id": proposal.id,
        "status": status,
        "next": NEXT.get(status, NEXT["rejected"]).format(id=proposal.id),
    }


def status_for_the_agent(proposal: Proposal) -> str:
    """Hides `review` and `rejected` after a test, since the difference would leak the held-out score."""
    was_tested = proposal.experiment is not None
    return "not_promoted" if was_tested and proposal.status != "approved" and not proposal.ruling else proposal.status
