"""Adds the held-out cases to the example pool, for an operator who expects no more cases."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from agent_self_improvement.cases import split, suspect_labels
from agent_self_improvement.contracts.artifacts import EXAMPLES, Blueprint, ChangeSet, ExampleSet
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.improvement import Submission
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.proposals import OPERATOR, HumanDecision, Proposal
from agent_self_improvement.optimize.services import SearchServices
from agent_self_improvement.optimize.training_data import expecting_a_reply, showable
from agent_self_improvement.proposals.pipeline import Pipeline
from agent_self_improvement.proposals.store import OPEN
from agent_self_improvement.text.formatting import counted

CLEAR_RISE, CASES_POLLED, NEIGHBOURS = 0.02, 1000, 20


def retrieved_examples(blueprint: Blueprint) -> ExampleSet | None:
    """The example set, if it retrieves expected answers for each input. More cases improve no other kind."""
    examples = blueprint.get(EXAMPLES, ExampleSet)
    return examples if examples and examples.ranking and not examples.workings else None


@dataclass(frozen=True)
class Refit:
    services: SearchServices
    pipeline: Pipeline

    def warning(self) -> str:
        with self.services.store.read() as uow:
            counts = uow.cases.counts()
        hidden = counted(counts["heldout"] + counts["waiting"], "held-out case")
        return f"A refit moves the {hidden} to learn for good. It proves nothing, and the next proof needs new cases."

    async def run(self, baseline: Blueprint, job: Job) -> Proposal:
        pipeline, services, recipe = self.pipeline, self.services, retrieved_examples(baseline)
        assert recipe, "the caller has found one"
        with services.store.write() as uow:
            split.retire_generation(uow)
        learn = pipeline.load_cases().learn
        suspect_ids = {
            suspect.case.id for suspect in await asyncio.to_thread(suspect_labels.among, learn, services.selector)
        }
        # Nobody reads what a refit adds, so it takes no end user's case that a person has not let in before.
        allowed = {case.id for case in baseline.examples} | {case.id for case in learn if case.is_trusted}
        sound = [case for case in learn if case.id in allowed and case.id not in suspect_ids]
        answered = await expecting_a_reply(sound, baseline, services, job)
        pool = showable(answered, services.validator, with_end_users=services.settings.feedback.share_cases)
        submission = Submission(
            change=ChangeSet(changes={EXAMPLES: recipe.model_copy(update={"cases": tuple(c.ref for c in pool)})}),
            author=OPERATOR,
            rationale=f"Refit on {counted(len(pool), 'case')}, in place of {len(baseline.examples):,}.",
            is_refit=True,
        )
        proposal = pipeline.submit(submission, baseline, job)
        if proposal.status not in OPEN or job.review or services.settings.gates.always_review:
            return proposal
        return await pipeline.approve(proposal.id, HumanDecision(approved=True, actor=OPERATOR), job)

    def advice(self, blueprint: Blueprint) -> list[str]:
        """Suggests a refit if more cases would help: the whole pool gives a better nearest case than half does."""
        with self.services.store.read() as uow:
            hidden = uow.cases.counts()["heldout"]
        if not hidden or retrieved_examples(blueprint) is None or len(blueprint.examples) <= NEIGHBOURS:
            return []
        whole, half = self._nearest_is_right(blueprint.examples)
        if whole - half < CLEAR_RISE:
            return []
        return [
            f"More cases would help. An input's nearest example has the right answer {whole:.0%} of the time, "
            f"against {half:.0%} with half the cases. If you have no more, `agent.improve(refit=True)` turns the "
            f"{counted(hidden, 'held-out case')} into examples, which leaves no test set."
        ]

    def _nearest_is_right(self, pool: Sequence[Case]) -> tuple[float, float]:
        asked, selector = range(min(len(pool), CASES_POLLED)), self.services.selector
        near = [[at for at, _ in each] for each in selector.neighbours([c.input for c in pool], asked, NEIGHBOURS)]

        def share(step: int) -> float:
            nearest = (next((at for at in each if at % step == 0), None) for each in near)
            return fmean(at is not None and pool[at].wanted == pool[own].wanted for own, at in enumerate(nearest))

        return share(1), share(2)
