"""Carries a tool call out to the application and back.

The application returns only what OpenAI's format has room for. So a call's id names the run that made it, and that
run's log supplies the rest: the provider's signatures, and the calls that the agent made to its own tools.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from agent_self_improvement.contracts.errors import NotFound
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.stored.tokens import Token
from agent_self_improvement.server.common import may_speak_for
from agent_self_improvement.traces.runs import Runs

_OURS = re.compile(r"call_([0-9a-f]{20})_\d+")


def call_id(run: Run, number: int) -> str:
    return f"call_{run.id.removeprefix('run_')}_{number}"


@dataclass
class Handoff:
    runs: Runs
    caller: Token
    user: str | None
    earlier: Run | None = None
    """The run whose calls this request answers."""

    def restore(self, since: Sequence[Message]) -> Sequence[Message]:
        calls = next((turn.calls for turn in reversed(since) if turn.role == "assistant"), ())
        results = {turn.answers.id: turn.text for turn in since if turn.answers}
        if not (calls and (found := _OURS.fullmatch(calls[0].id))):
            return since
        with suppress(NotFound):  # It may have been erased, or have expired.
            run = self.runs.get(f"run_{found[1]}")
            made = {call_id(run, number): call for number, call in enumerate(run.trajectory.passed_on)}
            is_unchanged = [(it.name, it.arguments) for it in calls] == [
                (it.name, it.arguments) for it in made.values()
            ]
            if run.brief and self._is_theirs(run) and is_unchanged and made.keys() <= results.keys():
                self.earlier = run
                answers = (Message(role="tool", text=results[ours], answers=call) for ours, call in made.items())
                return [*run.brief.since, *run.trajectory.tool_turns, *answers]
        return since

    def _is_theirs(self, run: Run) -> bool:
        """Its log holds what the agent's own tools told that user."""
        return run.user is not None and (self.user or run.user) == run.user and may_speak_for(self.caller, run.user)
