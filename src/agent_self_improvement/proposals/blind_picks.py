"""Shows a person two versions' answers without saying which is which, and takes their pick."""

from dataclasses import dataclass

from agent_self_improvement.contracts.errors import InfrastructureError, InputError
from agent_self_improvement.contracts.evaluation import CaseResult
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.improvement import OPERATOR, Outcome
from agent_self_improvement.contracts.jobs import Progress
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.evals.evaluator import PairedResult
from agent_self_improvement.evals.judging.pairwise import LOSS, TIE, WIN
from agent_self_improvement.experiments.paired_scores import error_of
from agent_self_improvement.experiments.picks import BlindTest
from agent_self_improvement.proposals.pipeline import Pipeline
from agent_self_improvement.proposals.review import outcome_of
from agent_self_improvement.proposals.store import ProposalStore, require_undecided
from agent_self_improvement.versions.blueprints import Blueprints


class BlindPair(Record):
    case_id: CaseId
    history: tuple[Message, ...]
    input: str
    a: str
    b: str
    left: int
    """At most this many remain, counting this one. A clear result ends the test sooner."""


@dataclass(frozen=True)
class BlindPicks:
    _proposal_store: ProposalStore
    _blueprints: Blueprints
    _pipeline: Pipeline

    async def next(self, proposal_id: str) -> BlindPair | None:
        """Returns the next two answers to compare, or None if no more are needed. A held-out pair starts a test."""
        if (turn := await self._turn(proposal_id)) is None:
            return None
        test, (old, new) = turn
        a, b = (new, old) if test.shows_candidate_first(old.case) else (old, new)
        asked = {"case_id": old.case.id, "history": old.case.history, "input": old.case.input}
        return BlindPair.model_validate({**asked, "a": _shown(a), "b": _shown(b), "left": len(test.cases_left)})

    async def pick(self, proposal_id: str, case_id: str, better: str) -> None:
        """Records which answer is better. Pairs go in order, because skipping some would bias the test.

        Args:
            proposal_id: The proposal's id.
            case_id: The `case_id` of the pair that `next` returned.
            better: "a", "b" or "same".
        """
        if (better := better.strip().casefold()) not in ("a", "b", "same"):
            raise InputError(f"A pick is a, b or same, and this one is {better!r}.")
        turn = await self._turn(proposal_id)
        if turn is None or turn[1][0].case.id != case_id:
            raise InputError(f"{case_id} is not the pair that waits for a pick. `asi label {proposal_id}` shows it.")
        test, both = turn
        candidate = "a" if test.shows_candidate_first(both[0].case) else "b"
        score = TIE if better == "same" else WIN if better == candidate else LOSS
        self._proposal_store.add_pick(proposal_id, test.pick(both, score))

    async def weigh(self, proposal_id: str, *, progress: Progress | None = None) -> Outcome:
        """Judges the proposal by the picks so far, and activates it if it wins and passes every gate."""
        test = self._test(proposal_id)
        proposal, job = test.proposal, self._pipeline.job(progress)
        is_proven = proposal.verdict and proposal.verdict.proven
        if test.picks and (test.is_decided or not is_proven):
            async with self._pipeline.decision_job(progress) as job:
                proposal = await self._pipeline.test(proposal, job)
        return outcome_of(proposal, self._blueprints, job)

    async def _turn(self, proposal_id: str) -> tuple[BlindTest, PairedResult] | None:
        """Identical answers count as a tie. One with an error may be a loss, so it stops the test."""
        job = self._pipeline.job()
        while not (test := self._test(proposal_id)).is_decided and test.cases_left:
            both = await test.answers(test.cases_left[0], job)
            if error := error_of(both):
                raise InfrastructureError(f"{error}\nThe picks so far are kept. Once that is fixed, run it again.")
            if _shown(both[0]) != _shown(both[1]):
                return test, both
            self._proposal_store.add_pick(proposal_id, test.pick(both, TIE))
        return None

    def _test(self, proposal_id: str) -> BlindTest:
        proposal, baseline = self._proposal_store.get(proposal_id), self._blueprints.active()
        cases = self._pipeline.load_cases()
        require_undecided(proposal)
        self._pipeline.require_overridable(proposal, OPERATOR)
        if proposal.base != baseline.id:
            raise InputError(f"{proposal.id} was filed on an earlier version. Propose it again, or run `asi improve`.")
        if not (cases.learn or cases.heldout):
            raise InputError("There are no cases to compare answers on. Add some, or confirm a rubric: `asi rubric`.")
        return self._pipeline.blind_test(proposal, baseline, cases)


def _shown(result: CaseResult) -> str:
    evaluation = result.evaluation
    return evaluation.answer.strip() if evaluation.passed else f"(The run failed. {evaluation.reason})"
