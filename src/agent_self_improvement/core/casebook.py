"""The cases that a job may draw on, and the order in which it meets them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.evaluation import Scorer
from agent_self_improvement.contracts.persistence import Store
from agent_self_improvement.contracts.records import digest


@dataclass(frozen=True)
class Casebook:
    learn: list[Case]
    heldout: list[Case]
    unscorable: list[Case]

    @classmethod
    def load(cls, store: Store, scorer: Scorer) -> "Casebook":
        with store.read() as uow:
            cases = uow.cases.on_side("learn") + uow.cases.on_side("heldout")
        book = cls([], [], [])
        for case in cases:
            side = book.learn if case.split == "learn" else book.heldout
            (book.unscorable if scorer.objection(case) else side).append(case)
        return book

    @property
    def everything(self) -> list[Case]:
        return self.heldout + self.learn + self.unscorable

    @cached_property
    def fingerprint(self) -> str:
        return digest(sorted((case.id, case.stamp, case.split, case.golden, case.tags) for case in self.everything))

    @cached_property
    def learn_sample(self) -> list[Case]:
        """Ids are hashes, so this order is as good as random, yet every job shares it and its cached results."""
        return one_of_each_group(self.learn, lambda case: case.id)

    @cached_property
    def heldout_size(self) -> int:
        return len({case.group for case in self.heldout})

    def heldout_sample(self, seed: str) -> list[Case]:
        return one_of_each_group(self.heldout, lambda case: digest(seed, case.id))


def one_of_each_group(cases: Iterable[Case], order: Callable[[Case], str]) -> list[Case]:
    """Respellings of an input, and turns of a conversation, are not independent evidence."""
    chosen: dict[str, Case] = {}
    for case in sorted(cases, key=order):
        chosen.setdefault(case.group, case)
    return list(chosen.values())
