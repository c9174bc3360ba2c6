"""Versions of every kind of artifact, and the pointer to the active one."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from pydantic import TypeAdapter
from sqlalchemy import bindparam, select

from agent_self_improvement.contracts.artifacts import Artifact, Version
from agent_self_improvement.contracts.cases import CaseRef
from agent_self_improvement.contracts.errors import StoreError
from agent_self_improvement.contracts.ids import ArtifactId, ProposalId, VersionId
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.stored.history import Activation
from agent_self_improvement.contracts.stored.state import AgentState
from agent_self_improvement.storage import tables
from agent_self_improvement.storage.prepared import Prepared
from agent_self_improvement.storage.repositories.base import NeedsWholeStore, Repository, parsed

_ARTIFACT: TypeAdapter[Artifact] = TypeAdapter(Artifact)
_STATE = Prepared(select(tables.agent_state.c.body))
_SET_STATE = Prepared(tables.agent_state.update())
_VERSIONS = select(tables.versions.c.body)
_BY_NUMBER = Prepared(_VERSIONS.where(tables.versions.c.number == bindparam("number")))
_BY_ID = Prepared(_VERSIONS.where(tables.versions.c.id == bindparam("id")))
_ARTIFACTS = Prepared(
    select(tables.version_artifacts.c.name, tables.artifacts.c.body)
    .join(tables.artifacts)
    .where(tables.version_artifacts.c.version_id == bindparam("id"))
)


@dataclass
class SqlState(Repository):
    has_keys: bool

    def find(self) -> AgentState | None:
        return self._one(AgentState, _STATE)

    def get(self) -> AgentState:
        if state := self.find():
            return state
        raise StoreError("The store holds no agent. Restore it from a backup.")

    def create(self, state: AgentState) -> None:
        self._insert(tables.agent_state, [{"id": state.id, "body": self._dump(state)}])

    def update(self, **fields: int | str | Record | tuple[Record | str, ...] | None) -> None:
        if self.has_keys:
            raise NeedsWholeStore
        after = (before := self.get()).model_copy(update=fields)
        _SET_STATE.run(self.connection, {"body": self._dump(after)})
        for job_id in {lease.id for lease in before.leases} ^ {lease.id for lease in after.leases}:
            self._note("job", job_id)


class SqlVersions(Repository):
    def add(self, version: Version, artifacts: Mapping[str, Artifact]) -> None:
        self._insert(tables.versions, [{"id": version.id, "number": version.number, "body": self._dump(version)}])
        self._link(version.id, artifacts)

    def replace(self, version_id: VersionId, artifacts: Mapping[str, Artifact]) -> None:
        names, sources = tables.version_artifacts, tables.artifact_sources
        self._delete_from(names, names.c.version_id == version_id)
        self._link(version_id, artifacts)
        for part in artifacts.values():
            self.rewrite(part)
        held = select(names.c.artifact_id)
        self._delete_from(sources, sources.c.artifact_id.not_in(held))
        self._delete_from(tables.artifacts, tables.artifacts.c.id.not_in(held))

    def _link(self, version_id: VersionId, artifacts: Mapping[str, Artifact]) -> None:
        rows = {str(part.id): {"kind": part.kind, "body": self._dump(part)} for part in artifacts.values()}
        self._insert_missing(tables.artifacts, rows)
        names = [{"version_id": version_id, "name": name, "artifact_id": part.id} for name, part in artifacts.items()]
        self._insert(tables.version_artifacts, names)

    def by_number(self, number: int) -> Version | None:
        return next(iter(self._many(Version, _BY_NUMBER, number=number)), None)

    def by_id(self, version_id: VersionId) -> Version | None:
        return self._one(Version, _BY_ID, id=version_id)

    def all(self) -> list[Version]:
        return self._many(Version, _VERSIONS.order_by(tables.versions.c.number))

    def artifacts(self, version_id: VersionId) -> dict[str, Artifact]:
        rows = sorted(map(tuple, self._rows(_ARTIFACTS, id=version_id)))
        return {name: parsed(_ARTIFACT.validate_json, body) for name, body in rows}

    def rewrite(self, artifact: Artifact) -> None:
        table = tables.artifacts
        self._update(table, table.c.id == artifact.id, body=self._dump(artifact))

    def set_sources(self, artifact_id: ArtifactId, sources: Collection[CaseRef]) -> None:
        table = tables.artifact_sources
        self._delete_from(table, table.c.artifact_id == artifact_id)
        self._insert(
            table, [{"artifact_id": artifact_id, "case_id": ref.id, "stamp": ref.stamp} for ref in set(sources)]
        )

    def sources(self, artifact_id: ArtifactId) -> list[CaseRef]:
        table = tables.artifact_sources
        rows = self.connection.execute(
            select(table).where(table.c.artifact_id == artifact_id).order_by(table.c.case_id)
        )
        return [CaseRef(id=row.case_id, stamp=row.stamp) for row in rows]

    def retitle(self, proposal_id: ProposalId, text: str) -> list[int]:
        for version in self.all():
            if version.proposal_id == proposal_id:
                body = self._dump(version.model_copy(update={"rationale": text}))
                self._update(tables.versions, tables.versions.c.id == version.id, body=body)
        numbers, table = [], tables.activations
        for sequence, body in self.connection.execute(select(table.c.sequence, table.c.body)).all():
            if (move := parsed(Activation.model_validate_json, body)).proposal_id == proposal_id:
                body = self._dump(move.model_copy(update={"reason": text}))
                self._update(table, table.c.sequence == sequence, body=body)
                numbers.append(move.version)
        return numbers

    def add_activation(self, activation: Activation) -> None:
        self._insert(tables.activations, [{"body": self._dump(activation)}])

    def activations(self) -> list[Activation]:
        return self._many(Activation, select(tables.activations.c.body).order_by(tables.activations.c.sequence))
