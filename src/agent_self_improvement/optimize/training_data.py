"""Sorts the learn cases by what a search may do with each: score on it, study it, or show it as an example."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from agent_self_improvement._util.concurrency import in_order
from agent_self_improvement.cases import suspect_labels
from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.budget import Budget
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.prompts import PromptValidator
from agent_self_improvement.contracts.errors import BudgetExhausted
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.evals.dataset import Dataset, one_of_each_group
from agent_self_improvement.optimize.services import SearchServices
from agent_self_improvement.proposals.gates.safety import case_text
from agent_self_improvement.text.formatting import counted
from agent_self_improvement.versions.examples import for_everyone

MOST_CASES_STUDIED = 100


@dataclass(frozen=True)
class TrainingData:
    """It holds no held-out case."""

    all_learn: Sequence[Case]
    sample: Sequence[Case]
    """The cases to score on. Suspect labels stay in, or scores would favour a candidate that copies its examples."""
    sound: Sequence[Case]
    """The cases whose labels are not contradicted by similar cases."""
    with_a_reply: Collection[CaseId]
    """The cases whose expected answer is itself a reply that would pass the scorer."""
    showable: Sequence[Case]
    for_study: Sequence[Case]
    corrected: Sequence[Case]
    """Runs that someone corrected, which cannot be scored until there is a rubric."""
    notes: Sequence[str]
    """What was left out, and why."""

    @classmethod
    async def of(cls, cases: Dataset, baseline: Blueprint, services: SearchServices, job: Job) -> "TrainingData":
        with_a_reply = {case.id for case in await expecting_a_reply(cases.learn, baseline, services, job)}
        return await asyncio.to_thread(cls._sorted, cases, with_a_reply, services)  # It may embed every case.

    @classmethod
    def _sorted(cls, cases: Dataset, with_a_reply: set[CaseId], services: SearchServices) -> "TrainingData":
        contradicted = suspect_labels.among(cases.learn, services.selector)
        # One wrong label among many examples does little harm, but a rule drawn from it would do more.
        suspect = suspect_labels.suspects(cases.learn, services.selector, suspect_labels.POLLED_IN_A_SEARCH)
        notes = [suspect_labels.summary(found) for found in (contradicted, suspect) if found]
        contradicted_ids, suspect_ids = {each.case.id for each in contradicted}, {each.case.id for each in suspect}
        sound = [case for case in cases.learn if case.id not in contradicted_ids]

        answered, validator = [case for case in sound if case.id in with_a_reply], services.validator
        examples = showable(answered, validator, with_end_users=services.settings.feedback.share_cases)
        has_end_users = any(case.is_an_end_users for case in sound)
        if has_end_users and (withheld := len(showable(answered, validator, with_end_users=True)) - len(examples)):
            notes.append(
                f"Not tried as examples: {counted(withheld, 'learn case')} from end users' runs, because other users "
                "would see their words. To allow that, set share_cases = true under [feedback] in asi.toml."
            )
        return cls(
            all_learn=cases.learn,
            sample=cases.learn_sample,
            sound=sound,
            with_a_reply=with_a_reply,
            showable=examples,
            for_study=[case for case in _last_half(sound) if case.id not in suspect_ids and is_safe(case, validator)],
            corrected=[case for case in cases.resting if case.split == "learn"],
            notes=notes,
        )


async def expecting_a_reply(
    cases: Sequence[Case], blueprint: Blueprint, services: SearchServices, job: Job
) -> list[Case]:
    """Leaves out the cases whose `expected` is something else than a right reply, such as the rows of a query."""

    async def passes(case: Case) -> bool:
        reply = Message(role="assistant", text=case.expected_text, calls=case.expected_calls or ())
        # A judge takes the expected answer as its reference, so it is not paid to pass it.
        return await passes_unpaid(blueprint, services, job, case, reply) is not False

    answered = [case for case in cases if _has_an_answer(case)] if services.scorer.expects_answer else []
    async with in_order(passes, answered, services.settings.limits.concurrency) as marks:
        return [case for case, mark in zip(answered, [mark async for mark in marks], strict=True) if mark]


async def passes_unpaid(
    blueprint: Blueprint, services: SearchServices, job: Job, case: Case, reply: Message
) -> bool | None:
    """None if the scorer would have to call a model."""
    try:
        result = await services.evaluator.score_reply(blueprint, case, reply, replace(job, budget=Budget(max_calls=0)))
    except BudgetExhausted:
        return None
    return result.evaluation.passed


def _has_an_answer(case: Case) -> bool:
    """What a whole conversation expects is no answer to its first message."""
    return (case.expected, case.expected_calls) != (None, None) and not case.is_conversation


def _last_half(cases: Sequence[Case]) -> list[Case]:
    """Scoring starts from the other end of this order, and skips the cases that a candidate's author studied."""
    sample = one_of_each_group((case for case in cases if not case.is_personal), lambda case: case.id)
    return sample[::-1][: min(len(sample) // 2, MOST_CASES_STUDIED)]


def showable(cases: Sequence[Case], validator: PromptValidator, *, with_end_users: bool) -> list[Case]:
    """The cases that may be shown to the agent as examples."""
    safe = (case for case in cases if _has_an_answer(case) and is_safe(case, validator))
    return sorted(for_everyone(safe, with_end_users=with_end_users), key=lambda case: case.id)


def is_safe(case: Case, validator: PromptValidator) -> bool:
    text = case_text(case)
    return not validator.secrets_in(text) and not validator.forbidden_in(text)
