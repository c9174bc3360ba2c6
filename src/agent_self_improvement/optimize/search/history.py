"""What earlier jobs tried on a version, so that a search does not pay for it again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from agent_self_improvement.contracts.artifacts import EXAMPLES, Artifact, ChangeSet, ExampleSet
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.stored.search import RejectedCandidate


@dataclass(frozen=True)
class ProposalHistory:
    """Earlier proposals on this version. Proposers see only `unpromoted`, which hides how a held-out test went."""

    unpromoted: Sequence[ChangeSet] = ()
    rejected: Sequence[ChangeSet] = ()
    largest_pool: int = 0
    """The size of the largest example pool that is active or was tried."""


@dataclass(frozen=True)
class RejectedCandidates:
    """The edits that lost to one parent on learn cases. Editing or erasing any case forgets them."""

    store: Store
    context: str
    """A fingerprint of the parent, and of everything else that the scores depended on."""
    learn_cases: int

    @cached_property
    def recipes(self) -> list[ChangeSet]:
        """A loss is forgotten once the learn cases have doubled."""
        with self.store.read() as uow:
            return [it.recipe for it in uow.results.rejected(self.context) if self.learn_cases < 2 * it.learn_cases]

    def __contains__(self, change: ChangeSet) -> bool:
        return recipe_of(change) in self.recipes

    def add(self, change: ChangeSet) -> None:
        rejected = RejectedCandidate(recipe=recipe_of(change), learn_cases=self.learn_cases)
        with self.store.write() as uow:
            uow.results.add_rejected(self.context, rejected)


def recipe_of(change: ChangeSet) -> ChangeSet:
    """The change without its example pool, because a few more examples do not make it a new change."""
    return ChangeSet(
        changes={
            name: part.model_copy(update={"cases": (), "workings": {"": ""} if part.workings else {}})
            if isinstance(part, ExampleSet)
            else part
            for name, part in change.changes.items()
        }
    )


def pool_of(artifacts: Mapping[str, Artifact | None]) -> int:
    """How many cases the examples are retrieved from. 0 when they are fixed, or there are none."""
    examples = artifacts.get(EXAMPLES)
    return len(examples.cases) if isinstance(examples, ExampleSet) and examples.ranking else 0
