"""Has the judge compare two answers in both orders, since models favour a position."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.judging import JudgeInput, LlmJudge
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.evaluation import SCORING_REVISION, Evaluation
from agent_self_improvement.contracts.ids import CaseId, EvaluationId
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.llm import JsonSchema, LlmClient, LlmReply, LlmRequest, Message
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.evals.judging.rubric import RubricFile

WIN, TIE, LOSS = 1.0, 0.5, 0.0


@dataclass(frozen=True)
class Pairwise:
    store: Store
    judge: LlmJudge
    rubric: RubricFile
    llm: LlmClient
    model: str

    async def score(self, case_id: CaseId, challenger: JudgeInput, rival: JudgeInput, job: Job) -> float:
        """The challenger wins or loses only if it does so in both orders."""
        if challenger == rival:
            return TIE
        rubric = self.rubric.confirmed
        shown = [(each.asked.question, each.answer) for each in (challenger, rival)]
        with self.store.read() as uow:
            stored = uow.results.by_key(key := digest(job.cache_scope, SCORING_REVISION, self.model, rubric, shown))
        if stored and stored.score is not None:
            return stored.score
        ask = partial(self.ask, f"judge_{case_id}", job)
        orders = (
            await self.judge.prefer(rubric, challenger, rival, ask),
            await self.judge.prefer(rubric, rival, challenger, ask),
        )
        score = {("a", "b"): WIN, ("b", "a"): LOSS}.get(orders, TIE)
        with self.store.write() as uow:
            uow.results.add(key, Evaluation(id=EvaluationId.random(), case_id=case_id, score=score))
        return score

    async def are_rewordings(self, case: Case, one: str, other: str, job: Job) -> bool:
        """Only if the judge finds them so in both orders."""
        rubric, (a, b) = self.rubric.confirmed, sorted((one, other))
        key = digest(job.cache_scope, SCORING_REVISION, self.model, rubric, case.question, "rewordings", a, b)
        with self.store.read() as uow:
            if stored := uow.results.by_key(key):
                return stored.passed
        ask = partial(self.ask, f"judge_{case.id}", job)
        same = await self.judge.is_rewording(rubric, case, a, b, ask)
        same = same and await self.judge.is_rewording(rubric, case, b, a, ask)
        with self.store.write() as uow:
            uow.results.add(key, Evaluation(id=EvaluationId.random(), case_id=case.id, score=float(same)))
        return same

    async def ask(self, trace_id: str, job: Job, messages: Sequence[Message], schema: JsonSchema) -> LlmReply:
        # Not cached: an unreadable reply must not be served again, and the score is stored at once.
        request = LlmRequest(self.model, tuple(messages), trace_id=trace_id, budget=job.budget, output_schema=schema)
        return await self.llm.complete(request)
