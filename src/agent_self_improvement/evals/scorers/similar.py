"""Scores a reply by how near its meaning is to the expected answer's."""

import asyncio
from array import array

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.evaluation import Score, Scorer, ScoringContext
from agent_self_improvement.contracts.runs import Run


class Similar(Scorer):
    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        if not run.output.strip():
            return Score(value=0, reason="The reply is empty.")
        given, expected = await asyncio.to_thread(context.embedder.embed, [run.output, case.expected_text])
        cosine = sum(a * b for a, b in zip(array("f", given), array("f", expected), strict=True))
        return Score(value=min(max(round(cosine, 4), 0), 1))
