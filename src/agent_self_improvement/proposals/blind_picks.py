"""Shows a person two versions' answers without saying which is which, and takes their pick."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import cast, get_args

from pydantic import JsonValue

from agent_self_improvement.cases import open_cases
from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.cases import Recording
from agent_self_improvement.contracts.errors import Conflict, InputError
from agent_self_improvement.contracts.evaluation import Evaluation
from agent_self_improvement.contracts.experiments import BlindPick
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.jobs import Job, Progress
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.contracts.proposals import OPERATOR, Proposal
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.evals.dataset import Dataset
from agent_self_improvement.experiments import judge_agreement
from agent_self_improvement.experiments.picks.blind_test import BlindTest, Choice
from agent_self_improvement.experiments.picks.log import with_picks
from agent_self_improvement.proposals.outcome import Outcome
from agent_self_improvement.proposals.pipeline import Pipeline
from agent_self_improvement.proposals.review import outcome_of
from agent_self_improvement.proposals.store import ProposalStore, require_undecided
from agent_self_improvement.text.formatting import counted
from agent_self_improvement.versions.blueprints import Blueprints


class BlindPair(Record):
    case_id: CaseId
    history: tuple[Message, ...]
    input: str
    variables: dict[str, JsonValue]
    recordings: tuple[Recording, ...]
    """What the tools returned in the original run, to check the answers against."""
    a: str
    b: str
    picked: int
    """How many picks have been made so far."""
    left: int
    """At most this many remain, counting this one. Most inputs need no pick, and a clear result ends the test."""


@dataclass(frozen=True)
class BlindPicks:
    _proposal_store: ProposalStore
    _blueprints: Blueprints
    _pipeline: Pipeline
    _loaded: dict[object, Dataset] = field(default_factory=dict)
    _meters: dict[str, Budget] = field(default_factory=dict)
    """What each test has spent since its last outcome, as a pair does not report its cost."""

    async def next(
        self, proposal_id: str, *, estimate: bool = False, progress: Progress | None = None
    ) -> BlindPair | None:
        """Runs both versions on held-out traffic until their answers differ, and returns those two answers.

        The same pair comes back until it is picked. The first held-out pair spends a try.

        Args:
            proposal_id: The proposal's id.
            estimate: Once picks have proved the change, go on through a fixed sample that measures its gain.
            progress: Receives notes and progress as the work goes on.

        Returns:
            None when no more picks are needed. Then call `weigh`.
        """
        test, job = self._test(proposal_id, estimate=estimate), self._job(proposal_id, progress)
        test = await self._advance(test, job)
        if (pick := test.log.waiting) is None:
            return None
        case, (old, new) = test.eligible[pick.case_id], await self._answers(test, pick, job)
        a, b = (new, old) if test.shows_candidate_first(pick) else (old, new)
        return BlindPair(
            case_id=case.id,
            history=case.history,
            input=case.asked,
            variables=case.variables,
            recordings=case.recordings,
            a=_shown(a),
            b=_shown(b),
            picked=sum(each.is_disputed for each in test.log.counted),
            left=len(test.cases_left) + sum(each.is_waiting for each in test.log.picks),
        )

    async def pick(self, proposal_id: str, case_id: str, better: str) -> None:
        """Records which answer is better. Pairs go in order, because skipping some would bias the test.

        Args:
            proposal_id: The proposal's id.
            case_id: The `case_id` of the pair that `next` returned.
            better: "a", "b", "same", or "neither" if both are wrong.
        """
        if (choice := better.strip().casefold()) not in get_args(Choice):
            wanted = "A pick is a, b, same, or neither if both answers are wrong"
            raise InputError(f"{wanted}. This one is {better!r}.", code="invalid_pick", choices=get_args(Choice))
        test = self._test(proposal_id)
        waiting = test.log.waiting
        if not (
            waiting and waiting.case_id == case_id and self._save(test, [test.chosen(waiting, cast(Choice, choice))])
        ):
            message = f"{case_id} is not the pair that waits for a pick. `asi label {proposal_id}` shows it."
            raise InputError(message, code="not_the_waiting_pair")

    async def undo(self, proposal_id: str, case_id: str | None = None) -> None:
        """Takes back your last pick, so that `next` shows its pair again. A pick that was weighed is final.

        Args:
            proposal_id: The proposal's id.
            case_id: The pair that you picked on. If someone has picked since, nothing is undone.
        """
        test = self._test(proposal_id)
        if (last := test.log.last_by_a_person) is None:
            raise InputError("There is no pick to undo. Only the last one can be undone.", code="nothing_to_undo")
        if _was_weighed(last, test.proposal):
            raise InputError("That pick is final, as a verdict has shown which answer was whose.", code="pick_is_final")
        if case_id not in (None, last.case_id) or not self._save(test, [test.log.undone(last)]):
            raise Conflict(f"Someone else has just picked. `asi label {proposal_id}` shows where the test stands.")

    async def ask_judge(self, proposal_id: str, *, estimate: bool = False, progress: Progress | None = None) -> Outcome:
        """Has the LLM judge make the remaining picks, and weighs them. It must first be shown to agree with people.

        Args:
            proposal_id: The proposal's id.
            estimate: As for `next`.
            progress: Receives notes and progress as the work goes on.
        """
        test, job = self._test(proposal_id, estimate=estimate), self._job(proposal_id, progress)
        pairwise, width = self._pipeline.evaluator.pairwise, self._pipeline.settings.limits.concurrency
        if not pairwise.rubric.confirmed:
            message = "The judge needs a confirmed rubric. Write rubric.md, or run `asi rubric draft`."
            raise InputError(message, code="judge_unchecked", pairs=0)
        test = self._with_traffic(test)
        if not (agreement := await judge_agreement.measure(pairwise, job, width)).is_checked:
            advice = f"Your own picks check it: `asi label {proposal_id}`."
            raise InputError(f"{agreement} {advice}", code="judge_unchecked", pairs=agreement.pairs)
        while pick := (test := await self._advance(test, job)).log.waiting:
            old, new = await self._answers(test, pick, job)
            self._save(test, [await test.judged(pick, old, new, job)])
            test = self._test(proposal_id)
        return await self._weigh(proposal_id, job)

    async def weigh(self, proposal_id: str, *, progress: Progress | None = None) -> Outcome:
        """Judges the proposal by the picks so far, and activates it if it wins and passes every gate.

        The verdict shows which answer was whose, so those picks can no longer be undone.
        """
        return await self._weigh(proposal_id, self._job(proposal_id, progress))

    async def _weigh(self, proposal_id: str, job: Job) -> Outcome:
        self._loaded.clear()
        test = self._test(proposal_id)
        proposal, notes = test.proposal, []
        if test.follows and test.is_over:
            proposal = self._proposal_store.add_estimate(proposal_id, test.comparison())
        elif test.follows:
            done = f"{len(test.log.counted)} of {counted(len(test.sample), 'input')}"
            notes.append(f"The fixed sample counts only when it is whole, and {done} are done.")
        elif test.log.counted and (test.log.is_decided or not (proposal.verdict and proposal.verdict.proven)):
            async with self._pipeline.leases.holding("decision", job) as leased:
                proposal = await self._pipeline.test(proposal, leased)
            if _is_proven_by_picks(proposal) and (more := len(self._estimate(proposal).sample)):
                command = f"`asi label {proposal.id}` with `estimate=True`"
                notes.append(f"To measure the size of the gain on {more} more inputs, run {command}.")
        return self._outcome(proposal, notes)

    def standing(self, proposal_id: str) -> Outcome:
        """Returns the proposal's last verdict. Unlike `weigh`, it gives away nothing about the picks made since."""
        return self._outcome(self._proposal_store.get(proposal_id))

    def _job(self, proposal_id: str, progress: Progress | None) -> Job:
        job = self._pipeline.job(progress)
        job.budget.parent = self._meters.setdefault(proposal_id, Budget())
        return job

    def _outcome(self, proposal: Proposal, notes: Sequence[str] = ()) -> Outcome:
        return outcome_of(proposal, self._blueprints, Job(self._meters.pop(proposal.id, Budget())), notes)

    async def _advance(self, test: BlindTest, job: Job) -> BlindTest:
        """Goes on until a pair waits for a pick, or the test is over."""
        test = self._with_traffic(test)
        if not test.sample and not test.log.picks:
            advice = "Run the agent, import logs with `asi runs import FILE`, or add cases."
            raise InputError(f"There are no runs or cases to compare answers on. {advice}", code="no_inputs")
        while not (test.is_over or test.log.waiting):
            await self._answer_until_disputed(test, job)
            test = self._test(test.proposal.id, estimate=test.follows is not None)
            test = self._with_traffic(test) if test.is_over else test
        return test

    async def _answer_until_disputed(self, test: BlindTest, job: Job) -> None:
        self._pipeline.evaluator.preflight.announce_real_tools(test.candidate, job)
        found: list[BlindPick] = []
        try:
            await test.find_dispute(found, job)
        finally:
            self._save(test, found)  # If another process was quicker, its picks stand.

    async def _answers(self, test: BlindTest, pick: BlindPick, job: Job) -> tuple[Evaluation, Evaluation]:
        while (answers := test.answers(pick)) is None:
            again = await test.answer(test.eligible[pick.case_id], job)
            pick = pick.model_copy(update=again.model_dump(include={"baseline_id", "candidate_id"}))
            if not (test.answers(pick) and self._save(test, [pick])):
                raise Conflict(f"That pair has just been erased or picked. Run `asi label {test.proposal.id}` again.")
        return answers

    def _save(self, test: BlindTest, picks: Sequence[BlindPick]) -> bool:
        return not picks or self._proposal_store.replace_picks(test.proposal, with_picks(test.proposal.picks, picks))

    def _with_traffic(self, test: BlindTest) -> BlindTest:
        """Makes cases of new runs, before a test starts and when it has used every input."""
        if test.follows or test.log.is_decided or (test.log.picks and not test.is_over):
            return test
        # A new held-out set would drop this test's wins, and the labelled cases that other tests need.
        keep = bool(test.log.picks) or any(not case.is_open for case in test.cases.heldout)
        with self._pipeline.evaluator.store.write() as uow:
            open_cases.gather(uow, self._pipeline.settings, keep_heldout=keep)
        return self._test(test.proposal.id)

    def _test(self, proposal_id: str, *, estimate: bool = False) -> BlindTest:
        proposal = self._proposal_store.get(proposal_id)
        if _is_proven_by_picks(proposal):
            fixed = self._estimate(proposal)
            if fixed.sample and (estimate or fixed.log.picks):
                return fixed
        if estimate:
            needs = (
                "a change that picks have proved and not yet measured, and more unused held-out inputs than that took"
            )
            raise InputError(f"An estimate needs {needs}. See `asi report {proposal.id}`.", code="no_estimate")
        require_undecided(proposal)
        self._pipeline.require_overridable(proposal, OPERATOR)
        if proposal.base != (baseline := self._blueprints.active()).id:
            raise InputError(f"{proposal.id} was filed on an earlier version. Propose it again, or run `asi improve`.")
        return self._pipeline.blind_test(proposal, baseline, self._cases())

    def _estimate(self, proposal: Proposal) -> BlindTest:
        test = self._pipeline.blind_test(proposal, self._blueprints.with_id(proposal.base), self._cases())
        return replace(test, follows=proposal.experiment)

    def _cases(self) -> Dataset:
        """Loading thousands of cases for each pick would keep the person waiting."""
        with self._pipeline.evaluator.store.read() as uow:
            key = uow.state.get().case_revision, *uow.cases.counts().values()
        if (cases := self._loaded.get(key)) is None:
            self._loaded.clear()
            cases = self._loaded[key] = self._pipeline.load_cases()
        return cases


def _is_proven_by_picks(proposal: Proposal) -> bool:
    """And its gain has not been measured yet."""
    experiment = proposal.verdict.experiment if proposal.verdict and proposal.verdict.proven else None
    proof = experiment.heldout if experiment and not experiment.estimate else None
    return proof is not None and proof.pairs[0].baseline_id in {pick.baseline_id for pick in proposal.picks}


def _was_weighed(pick: BlindPick, proposal: Proposal) -> bool:
    experiment = proposal.experiment
    sides = (experiment.learn, experiment.heldout, experiment.estimate) if experiment else ()
    return any(pair.baseline_id == pick.baseline_id for side in sides if side for pair in side.pairs)


def _shown(answer: Evaluation) -> str:
    return answer.answer.strip() if answer.passed else f"(The run failed. {answer.reason})"
