"""Starts the built-in reflection workflow by hand, and sums up what one did."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from pydantic_core import from_json

from agent_self_improvement.consolidation.lessons import REFLECTIONS_CHECKED, UNREADABLE, WITHDRAWN
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.llm import ignore_text
from agent_self_improvement.contracts.runs import REFLECTION, Run, Task
from agent_self_improvement.contracts.stored.consolidation import REFLECTION_ID, REFLECTION_INPUT
from agent_self_improvement.contracts.tools import tool
from agent_self_improvement.runtime.runner import Runner
from agent_self_improvement.text.formatting import counted


@dataclass(frozen=True)
class ReflectionJob:
    _store: Store
    _runner: Runner

    async def run(self) -> Run:
        """Turns recent runs into memories. If an earlier attempt was interrupted, that is finished instead."""
        with self._store.read() as uow:
            recent = uow.runs.of_workflow(REFLECTION_ID, REFLECTIONS_CHECKED)
        if unfinished := [run for run in recent if run.status in ("queued", "running")]:
            return await self._runner.settle(unfinished[-1].id)
        return await self._runner.run(Task(input=REFLECTION_INPUT, workflow=REFLECTION), ignore_text)


@tool(read_only=True)
def sum_up(procedures: str, habits: str, consolidate: list[str]) -> str:
    """Say what a reflection did, from the results of its steps."""
    learned, proposals = from_json(procedures), from_json(habits)
    outcomes = [outcome for episode in consolidate for outcome in from_json(episode)]
    lessons = [outcome for outcome in outcomes if outcome not in (UNREADABLE, WITHDRAWN)]
    lines = [
        f"Read {counted(len(consolidate), 'episode')}. Facts and preferences: {_count_outcomes(lessons)}.",
        f"Procedures: {_count_outcomes(learned)}.",
        f"Habits proposed: {', '.join(proposals) or 'none'}.",
    ]
    if unreadable := outcomes.count(UNREADABLE):
        lines.append(
            f"The model's reply could not be read for {counted(unreadable, 'episode')}. A stronger model may help."
        )
    if "held" in (*lessons, *learned):
        lines.append("Some shared facts wait for your approval in memory.")
    return "\n".join(lines)


def _count_outcomes(outcomes: Iterable[str]) -> str:
    return ", ".join(f"{count} {outcome}" for outcome, count in Counter(outcomes).items()) or "nothing new"
