"""What a request may take from the runs before it: a conversation to continue, or the rest of a tool call.

The application returns only what OpenAI's format has room for. So a call's id names the run that made it, and that
run's log supplies the rest: the provider's signatures, and the calls that the agent made to its own tools.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from agent_self_improvement.contracts.errors import InputError, NotFound
from agent_self_improvement.contracts.llm import Message, ToolCall
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.stored.tokens import Token
from agent_self_improvement.server.common import ANONYMOUS
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.traces.runs import Runs

_NAMES_A_RUN = re.compile(r"[a-z]+_([0-9a-f]{20})(?:_\d+)?")


def derived_id(kind: str, run_id: str, *numbers: int) -> str:
    return "_".join([kind, run_id.removeprefix("run_"), *map(str, numbers)])


def calls_for_the_application(run: Run) -> list[ToolCall]:
    calls = enumerate(run.trajectory.passed_on if run.brief and run.brief.tools else ())
    return [call.model_copy(update={"id": derived_id("call", run.id, number)}) for number, call in calls]


@dataclass
class EarlierRuns:
    runs: Runs
    caller: Token
    user: str | None
    """The user that the request names, or else that of the run that it continues."""

    def stored_response(self, given_id: str, parameter: str) -> Run:
        """The run that a response's id, or one of its items' ids, names. Another's looks like one that is gone."""
        run = self._theirs(given_id)
        if not (run and run.gateway and run.gateway.can_be_continued and run.status == "completed"):
            raise InputError(
                f"{parameter}: no response {shorten(given_id, 80)!r} is stored for this token and user. It may have "
                "expired or been erased, or been sent with store: false. Send the whole conversation in `input`.",
                code="previous_response_not_found",
                field=parameter,
            )
        self.user = run.user
        return run

    def restore(self, since: Sequence[Message]) -> Sequence[Message]:
        """The tool calls that follow the input, as the run that made the last of them logged them."""
        echoed = {call.id: (call.name, call.arguments) for turn in since for call in turn.calls}
        results = {turn.answers.id: turn for turn in since if turn.answers}
        if not (echoed and (run := self._theirs([*echoed][-1])) and run.brief):
            return since
        sent = calls_for_the_application(run)
        if [*echoed][-1] not in {call.id for call in sent} or any(
            echoed.get(call.id) != (call.name, call.arguments) for call in sent
        ):
            return since
        self.user = run.user
        answers = (
            results[ours.id].model_copy(update={"answers": call})
            for ours, call in zip(sent, run.trajectory.passed_on, strict=True)
        )
        return [*run.brief.since, *run.trajectory.tool_turns, *answers]

    def _theirs(self, given_id: str) -> Run | None:
        """A run's log holds what its user said, and what the agent's own tools told them."""
        with suppress(NotFound):  # It may have been erased, or have expired.
            if found := _NAMES_A_RUN.fullmatch(given_id):
                run = self.runs.get(f"run_{found[1]}")
                if run.gateway and run.token == self.caller.name and self._is_same_user(run):
                    return run
        return None

    def _is_same_user(self, run: Run) -> bool:
        """An application may take an id from a browser, so a named user's conversation needs that name."""
        if self.user:
            return run.user == self.user
        return (run.user or "").startswith(f"{ANONYMOUS}{self.caller.name}:")
