"""The cache of paid work: scores, model replies, rejected candidates and embeddings."""

import re
from collections.abc import Collection, Mapping

from pydantic import TypeAdapter
from sqlalchemy import bindparam, select

from agent_self_improvement.contracts.evaluation import Evaluation
from agent_self_improvement.contracts.ids import CaseId, EvaluationId
from agent_self_improvement.contracts.llm import LlmReply
from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.stored.scorings import CaseScore, Scoring
from agent_self_improvement.contracts.stored.search import RejectedCandidate
from agent_self_improvement.storage import tables
from agent_self_improvement.storage.prepared import Prepared
from agent_self_improvement.storage.repositories.base import Repository, batches, parsed, rows_of
from agent_self_improvement.storage.repositories.prompts import SqlPrompts
from agent_self_improvement.storage.tables import evaluations, rejected_candidates, replies, scorings

_FIRST_WITH_KEY = Prepared(
    select(evaluations.c.body)
    .where(evaluations.c.cache_key == bindparam("key"))
    .order_by(evaluations.c.sequence)
    .limit(1)
)
_REPLY = Prepared(select(replies.c.body).where(replies.c.id == bindparam("key")))
_EVALUATION_ID = re.compile(rf"{EvaluationId.prefix}_\w+")
_SCORES = TypeAdapter(dict[CaseId, CaseScore])


class SqlResults(Repository):
    def add(self, key: str, evaluation: Evaluation) -> None:
        row = {"cache_key": key, "case_id": evaluation.case_id, "body": self._dump(evaluation)}
        self._insert_missing(evaluations, {evaluation.id: row})

    def by_key(self, key: str) -> Evaluation | None:
        return self._one(Evaluation, _FIRST_WITH_KEY, key=key)

    def by_ids(self, ids: Collection[EvaluationId]) -> dict[EvaluationId, Evaluation]:
        queries = (select(evaluations.c.body).where(evaluations.c.id.in_(batch)) for batch in batches(ids))
        return {found.id: found for query in queries for found in self._many(Evaluation, query)}

    def of_cases(self, case_ids: Collection[CaseId]) -> list[Evaluation]:
        queries = (select(evaluations.c.body).where(evaluations.c.case_id.in_(batch)) for batch in batches(case_ids))
        return [found for query in queries for found in self._many(Evaluation, query)]

    def expired(self) -> list[EvaluationId]:
        showing = ((tables.proposals, "body"), (tables.jobs, "body"), (scorings, "scores"))
        texts = (row[column] for table, column in showing for row in rows_of(self.connection, table))
        shown = {found for text in texts for found in _EVALUATION_ID.findall(text)}
        rows = rows_of(self.connection, evaluations, evaluations.c.body.contains('"expires_at":"', autoescape=True))
        unshown = (parsed(Evaluation.model_validate_json, row["body"]) for row in rows if row["id"] not in shown)
        return [each.id for each in unshown if each.expires_at and each.expires_at < now()]

    def delete(self, ids: Collection[EvaluationId]) -> None:
        for batch in batches(ids):
            self._delete_from(evaluations, evaluations.c.id.in_(batch))

    def save_scoring(self, scoring: Scoring, scores: dict[CaseId, CaseScore]) -> None:
        self._upsert(
            scorings, str(scoring.version), body=self._dump(scoring), scores=_SCORES.dump_json(scores).decode()
        )
        self._note("scoring", str(scoring.version))

    def scorings(self) -> dict[int, Scoring]:
        return {each.version: each for each in self._many(Scoring, select(scorings.c.body))}

    def scores(self, version: int) -> dict[CaseId, CaseScore]:
        stored = self.connection.scalar(select(scorings.c.scores).where(scorings.c.id == str(version)))
        return parsed(_SCORES.validate_json, stored or "{}")

    def add_reply(self, key: str, case_id: CaseId | None, reply: LlmReply) -> None:
        self._insert_missing(replies, {key: {"case_id": case_id, "body": self._dump(reply)}})

    def reply(self, key: str) -> LlmReply | None:
        return self._one(LlmReply, _REPLY, key=key)

    def add_rejected(self, context: str, candidate: RejectedCandidate) -> None:
        self._insert(rejected_candidates, [{"context": context, "body": self._dump(candidate)}])

    def rejected(self, context: str) -> list[RejectedCandidate]:
        query = (
            select(rejected_candidates.c.body)
            .where(rejected_candidates.c.context == context)
            .order_by(rejected_candidates.c.sequence)
        )
        return self._many(RejectedCandidate, query)

    def add_vectors(self, vectors: Mapping[str, bytes]) -> None:
        self._insert_missing(tables.vectors, {key: {"vector": vector} for key, vector in vectors.items()})

    def vectors(self, keys: Collection[str]) -> dict[str, bytes]:
        queries = (select(tables.vectors).where(tables.vectors.c.id.in_(batch)) for batch in batches(keys))
        return {row.id: row.vector for query in queries for row in self.connection.execute(query)}

    def forget(self, case_id: CaseId) -> None:
        self._delete_from(evaluations, evaluations.c.case_id == case_id)
        self._delete_from(replies, (replies.c.case_id == case_id) | replies.c.case_id.is_(None))
        self._delete_from(rejected_candidates)
        SqlPrompts(self.connection, self.secrets, self.changed).forget_example(case_id)

    def forget_all(self) -> None:
        for table in (
            evaluations,
            scorings,
            replies,
            rejected_candidates,
            tables.vectors,
            tables.eval_tasks,
            tables.eval_task_versions,
        ):
            self._delete_from(table)
        # An erased user's words may be in any version's instructions, examples or shared facts.
        SqlPrompts(self.connection, self.secrets, self.changed).forget_in_every_run()
