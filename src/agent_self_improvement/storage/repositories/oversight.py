"""Questions for a person, and what the breakers and rate limits have counted."""

from collections.abc import Collection

from sqlalchemy import bindparam, select

from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.stored.breakers import Gauge
from agent_self_improvement.contracts.stored.questions import Question
from agent_self_improvement.storage.repositories.base import Repository, batches
from agent_self_improvement.storage.tables import gauges, questions

_GAUGE = select(gauges.c.body).where(gauges.c.id == bindparam("name"))


class SqlQuestions(Repository):
    def save(self, question: Question) -> None:
        row = {"run_id": question.run_id, "root_id": question.root, "status": question.status}
        self._upsert(questions, question.id, **row, body=self._dump(question))
        self._note("question", question.id)

    def get(self, question_id: str) -> Question | None:
        return self._one(Question, select(questions.c.body).where(questions.c.id == question_id))

    def open(self, root: RunId | None = None) -> list[Question]:
        query = select(questions.c.body).where(questions.c.status == "open").order_by(questions.c.sequence)
        return self._many(Question, query.where(questions.c.root_id == root) if root else query)

    def runs_that_asked(self, run_ids: Collection[RunId]) -> set[RunId]:
        queries = (select(questions.c.run_id).where(questions.c.run_id.in_(batch)) for batch in batches(run_ids))
        return {RunId(found) for query in queries for found in self.connection.scalars(query)}


class SqlGauges(Repository):
    def save(self, gauge: Gauge) -> None:
        self._upsert(gauges, gauge.name, body=self._dump(gauge))

    def get(self, name: str) -> Gauge | None:
        return self._one(Gauge, _GAUGE, name=name)

    def remove(self, name: str) -> None:
        self.connection.execute(gauges.delete().where(gauges.c.id == name))
