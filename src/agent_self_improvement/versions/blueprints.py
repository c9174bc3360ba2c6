"""Loads a version or a candidate as a Blueprint: its artifacts, with their examples resolved."""

from collections.abc import Collection, Mapping

from agent_self_improvement.contracts.artifacts import (
    EXAMPLES,
    Artifact,
    Blueprint,
    ChangeSet,
    ExampleSet,
    Rule,
    Version,
)
from agent_self_improvement.contracts.cases import Case, CaseRef
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import NotFound
from agent_self_improvement.contracts.ids import VersionId
from agent_self_improvement.contracts.improvement import Draft
from agent_self_improvement.contracts.stored.state import AgentState
from agent_self_improvement.versions.examples import for_everyone


class Blueprints:
    def __init__(self, store: Store, *, with_end_users: bool = False) -> None:
        """End users' cases are used as examples only if `with_end_users` is set."""
        self._store, self._with_end_users = store, with_end_users
        self._active: tuple[tuple[int, int], Blueprint] | None = None

    def active(self) -> Blueprint:
        with self._store.read() as uow:
            return self.active_in(uow)

    def active_in(self, uow: UnitOfWork) -> Blueprint:
        # The pointer is read every time, so that a rollback holds from the next run in every process.
        return self.active_at(uow, uow.state.get())

    def active_at(self, uow: UnitOfWork, state: AgentState) -> Blueprint:
        key, cached = (state.active, state.case_revision), self._active
        if cached is None or cached[0] != key:
            self._active = cached = key, self._of_version(uow, find_version(uow, state.active))
        return cached[1]

    def numbered(self, number: int | None) -> Blueprint:
        """The active version when `number` is None."""
        with self._store.read() as uow:
            return self.numbered_in(uow, number)

    def numbered_in(self, uow: UnitOfWork, number: int | None) -> Blueprint:
        active = self.active_in(uow)
        return active if number in (None, active.number) else self._of_version(uow, find_version(uow, number or 0))

    def with_id(self, version_id: VersionId) -> Blueprint:
        with self._store.read() as uow:
            version = uow.versions.by_id(version_id)
            assert version, "a proposal's base was active when it was filed"
            return self._of_version(uow, version)

    def assembled(self, uow: UnitOfWork, artifacts: Mapping[str, Artifact]) -> Blueprint:
        return self._resolve(uow, artifacts, {})

    def candidate(self, baseline: Blueprint, draft: Draft) -> Blueprint:
        with self._store.read() as uow:
            return self.candidate_in(uow, baseline, draft)

    def changed(self, version: Blueprint, change: ChangeSet) -> Blueprint:
        """With no changes, it is still that version."""
        return self.candidate(version, Draft(change=change, rationale="")) if change.changes else version

    def candidate_in(self, uow: UnitOfWork, baseline: Blueprint, draft: Draft) -> Blueprint:
        return self._resolve(uow, draft.change.applied_to(baseline.artifacts), draft.sources)

    def _of_version(self, uow: UnitOfWork, version: Version) -> Blueprint:
        artifacts = uow.versions.artifacts(version.id)
        sources = {name: uow.versions.sources(rule.id) for name, rule in artifacts.items() if isinstance(rule, Rule)}
        return self._resolve(uow, artifacts, sources, version)

    def _resolve(
        self,
        uow: UnitOfWork,
        artifacts: Mapping[str, Artifact],
        sources: Mapping[str, Collection[CaseRef]],
        version: Version | None = None,
    ) -> Blueprint:
        drawn = {name: refs for name, refs in sources.items() if isinstance(artifacts.get(name), Rule)}
        withdrawn = tuple(name for name, refs in drawn.items() if len(_unchanged(uow, refs)) < len(refs))
        erased = (name for name, rule in artifacts.items() if isinstance(rule, Rule) and rule.erased)
        withdrawn, examples = tuple(dict.fromkeys((*withdrawn, *erased))), artifacts.get(EXAMPLES)
        pool = _unchanged(uow, examples.cases) if isinstance(examples, ExampleSet) else ()
        return Blueprint(
            artifacts={name: artifact for name, artifact in artifacts.items() if name not in withdrawn},
            examples=tuple(for_everyone(pool, with_end_users=self._with_end_users)),
            withdrawn=withdrawn,
            version=version,
        )


def find_version(uow: UnitOfWork, number: int) -> Version:
    version = uow.versions.by_number(number) if 1 <= number < 2**31 else None
    if version is None:
        raise NotFound(
            f"There is no version {number}; the latest is {uow.versions.all()[-1].number}. See `asi history`."
        )
    return version


def _unchanged(uow: UnitOfWork, refs: Collection[CaseRef]) -> tuple[Case, ...]:
    """The referenced cases that are still in the learn split, and have not been edited."""
    found = uow.cases.by_ids([ref.id for ref in refs])
    return tuple(
        case for ref in refs if (case := found.get(ref.id)) and case.split == "learn" and case.stamp == ref.stamp
    )
