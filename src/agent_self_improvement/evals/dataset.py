"""The cases that a job may draw on, and the order in which it meets them."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from agent_self_improvement.cases.fairness import FAIR_SHARE, biased_among, logged_mistakes
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.evals.evaluator import Evaluator
from agent_self_improvement.text.formatting import counted

SEARCH_HALF, CONFIRMING_HALF = 0, 1


@dataclass(frozen=True)
class Dataset:
    learn: list[Case]
    heldout: list[Case]
    unscorable: list[Case]
    evaluator: Evaluator
    spoken_for: frozenset[str] = frozenset()
    """Groups that a check has already run a candidate on, without spending a try. They cannot prove it."""
    waiting: list[Case] = field(default_factory=list)
    biased: int = 0
    """How many held-out cases have labels that may depend on how the agent did. They cannot prove anything."""
    resting: list[Case] = field(default_factory=list)
    """Open cases, while there is no confirmed rubric."""
    from_insights: list[Case] = field(default_factory=list)
    """Each checks for one fault, and says nothing of whether an answer is good. So they are kept apart."""
    half: int | None = None
    """Narrows the learn sample to one of its two halves."""

    @classmethod
    def load(cls, evaluator: Evaluator) -> "Dataset":
        with evaluator.store.read() as uow:
            cases = uow.cases.in_split("learn") + uow.cases.in_split("heldout")
            heldout = [case for case in cases if case.split == "heldout"]
            picked = {case.id for case in (*biased_among(heldout, uow), *logged_mistakes(cases, uow))}
            biased = [case for case in heldout if case.id in picked]
            dataset = cls([], [], [], evaluator, waiting=uow.cases.in_split("waiting"), biased=len(biased))
        dataset.from_insights.extend(case for case in cases if case.insight)
        for case in (each for each in cases if not each.insight):
            side = dataset.learn if case.split == "learn" else dataset.heldout
            aside = dataset.resting if case.is_open else dataset.unscorable
            (aside if evaluator.scorer.objection(case) else side).append(case)
        return dataset.keeping_from_the_proof([*(each for each in cases if each.is_always_checked), *biased])

    def keeping_from_the_proof(self, cases: Iterable[Case]) -> "Dataset":
        return replace(self, spoken_for=self.spoken_for | {case.group for case in cases})

    def with_resting(self) -> "Dataset":
        """With the open cases that no judge can score, since a person can still compare answers on them."""
        learn, heldout = ([case for case in self.resting if case.split == side] for side in ("learn", "heldout"))
        return replace(self, learn=self.learn + learn, heldout=self.heldout + heldout, resting=[])

    def of_insights(self, insight_ids: Collection[str | None]) -> "Dataset":
        """These insights' cases as the learn cases, with nothing held out."""
        return Dataset([case for case in self.from_insights if case.insight in insight_ids], [], [], self.evaluator)

    def require_checkable(self) -> None:
        for case in (each for each in self.unscorable if each.is_always_checked):
            raise InputError(
                f"{case.id} is a safety or golden case, and {self.evaluator.scorer.objection(case)}. "
                "Correct it with `agent.cases.edit()`, or remove it.",
                code="unscorable_case",
                case_id=case.id,
            )

    @property
    def bias_warning(self) -> str:
        return (
            f"Not counted: {counted(self.biased, 'held-out case')} that cannot be proof. The labels are end users', "
            f"or come from traffic that is under {FAIR_SHARE:.0%} labelled, or from a log of mostly mistakes. On cases "
            "picked for being mistakes, any change looks like a gain. `asi label` offers random runs, whose labels can."
        )

    @property
    def has_open_cases(self) -> bool:
        return any(case.is_open for case in (*self.learn, *self.heldout))

    @property
    def all_learn(self) -> list[Case]:
        """With those that cannot be scored today, which a change may draw on all the same."""
        return self.learn + [
            case for case in (*self.resting, *self.unscorable, *self.from_insights) if case.split == "learn"
        ]

    @property
    def everything(self) -> list[Case]:
        return self.heldout + self.learn + self.unscorable + self.waiting + self.from_insights

    @cached_property
    def fingerprint(self) -> str:
        """Covers how each case is scored too, so that a new rubric is a new experiment and a new try."""
        scorer, scoring = self.evaluator.scorer, self.evaluator.scoring
        facts = ((c.id, c.stamp, c.split, c.golden, c.tags, scorer.fingerprint(c, scoring)) for c in self.everything)
        return digest(scoring.settings.scorer, sorted(map(digest, facts)))

    @cached_property
    def learn_sample(self) -> list[Case]:
        """Ids are hashes, so this order is as good as random, yet every job shares it and its cached results."""
        sample = one_of_each_group(self.learn, lambda case: case.id)
        return [case for case in sample if self.half is None or int(case.group[-1], 16) % 2 == self.half]

    @cached_property
    def heldout_size(self) -> int:
        return len({case.group for case in self.heldout} - self.spoken_for)

    def heldout_sample(self, seed: str) -> list[Case]:
        unseen = (case for case in self.heldout if case.group not in self.spoken_for)
        return one_of_each_group(unseen, lambda case: digest(seed, case.id))


def checks_fingerprint(cases: Iterable[Case]) -> str:
    return digest(
        sorted(
            digest(case.stamp, case.golden, case.tags) for case in (each for each in cases if each.is_always_checked)
        )
    )


def one_of_each_group(cases: Iterable[Case], order: Callable[[Case], str]) -> list[Case]:
    """Respellings of an input, and turns of a conversation, are not independent evidence."""
    chosen: dict[str, Case] = {}
    for case in sorted(cases, key=order):
        chosen.setdefault(case.group, case)
    return list(chosen.values())
