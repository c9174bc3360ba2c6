"""Collects the replies and whole runs that pass the scorer in a search, so that they can become examples."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from itertools import takewhile

from agent_self_improvement.contracts.artifacts import Blueprint, Working, answered, working_text
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.prompts import PromptValidator
from agent_self_improvement.contracts.evaluation import CaseResult
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.llm import Message, ToolCall
from agent_self_improvement.contracts.overrides import NO_OVERRIDES
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.trajectory import ToolUse
from agent_self_improvement.optimize.training_data import TrainingData, is_safe, showable
from agent_self_improvement.text.formatting import shorten

LONGEST_WORKING, LONGEST_RESULT = 4000, 200
"""In characters. A longer one would crowd the other examples out."""
WRONG_REPLIES_TRIED = 6

Passing = dict[CaseId, tuple[Case, Working]]


class Replies:
    def __init__(self, data: TrainingData, validator: PromptValidator) -> None:
        self.tried: dict[CaseId, CaseResult] = {}
        """The latest reply that a proposer wrote for each case."""
        # A reply to an end user is never shown to anyone else. An example is found by its input, so it needs one.
        self._cases = {
            case.id: case for case in data.sound if case.is_the_operators and case.input and not case.is_open
        }
        self._with_a_reply = data.with_a_reply
        self._validator = validator
        self._shown: dict[str, Working | None] = {}
        self._passes_wrong_replies: dict[CaseId, bool] = {}

    def passing(self, blueprint: Blueprint, results: Iterable[CaseResult]) -> Passing:
        """A later result replaces an earlier one. Those that the version already shows come first."""
        found = {case.id: blueprint.working_for(case) for case in blueprint.examples}
        passed = (it for it in (*self.tried.values(), *results) if it.case.id in self._cases and is_an_example(it))
        found |= {it.case.id: working for it in passed if (working := _working(it))}
        cases = (case for _, case in sorted(self._cases.items()))
        return {it.id: (it, shown) for it in cases if (own := found.get(it.id)) and (shown := self._showable(it, own))}

    async def without_luck(
        self, passing: Passing, results: Iterable[CaseResult], passes: Callable[[Case, Message], Awaitable[bool | None]]
    ) -> Passing:
        """Leaves out each case whose expected result is also reached by a reply that failed on another case.

        A pass there says little about the reply. Most wrong queries return no rows, for example.
        """
        failed = (it.evaluation for it in (*self.tried.values(), *results) if it.evaluation.missed)
        texts = sorted({it.output for it in failed if it.output.strip() and not it.calls}, key=digest)
        wrong = [Message(role="assistant", text=text) for text in texts[:WRONG_REPLIES_TRIED]]
        known = self._passes_wrong_replies
        for case, working in passing.values() if wrong else ():
            expects_a_result = case.expected is not None and case.id not in self._with_a_reply
            if expects_a_result and isinstance(working, str) and case.id not in known:
                known[case.id] = any([await passes(case, reply) for reply in wrong])
        return {case_id: it for case_id, it in passing.items() if not known.get(case_id)}

    def unanswered(self, passing: Iterable[CaseId]) -> list[Case]:
        done = {*self._with_a_reply, *self.tried, *passing}
        cases = (case for _, case in sorted(self._cases.items()) if case.id not in done and not case.is_conversation)
        return [case for case in cases if is_safe(case, self._validator)]

    def _showable(self, case: Case, working: Working) -> Working | None:
        """Kept, since each round asks again and long results are slow to redact."""
        if (key := digest(case.id, working)) not in self._shown:
            shown = showable([answered(case, working)], self._validator, with_end_users=False)
            self._shown[key] = _compact(shown[0], working) if shown else None
        return self._shown[key]


def is_an_example(result: CaseResult) -> bool:
    """Text alone would teach the agent to skip its tool calls, so a run is left out if those cannot be shown.

    A wrapped function is given only text, and an application's own tool has returned nothing yet.
    """
    evaluation, run = result.evaluation, result.evaluation.trajectory
    if run is None:
        return evaluation.passed and not (evaluation.calls or result.case.is_conversation)
    return evaluation.passed and not (run.passed_on or any(use.captured for use in run.tool_uses))


def _working(result: CaseResult) -> Working:
    run = result.evaluation.trajectory
    if run is None or not (run.tool_uses or result.case.is_conversation):
        return result.evaluation.output.strip()
    turns: list[Message] = []
    for part in takewhile(lambda part: part.output.strip(), run.by_turn):
        turns.append(Message(role="user", text=part.input))
        for use in _without_slips(part.tool_uses):
            call = ToolCall(name=use.call.name, arguments=use.call.arguments, id=str(len(turns)))
            turns += [Message(role="assistant", calls=(call,)), Message(role="tool", text=use.result, answers=call)]
        turns.append(Message(role="assistant", text=part.output.strip()))
    return tuple(turns[1:])


def _without_slips(uses: Sequence[ToolUse]) -> Iterator[ToolUse]:
    """A failed call that was then put right should not be copied. Any other is the ground for what followed."""
    for at, use in enumerate(uses):
        if not (use.failed and any(it.call.name == use.call.name and not it.failed for it in uses[at:])):
            yield use


def _compact(shown: Case, working: Working) -> Working | None:
    """The working as it is in the redacted case. Results are shortened only now, as a cut could hide a name."""
    if isinstance(working, str):
        working = shown.expected_text
    else:
        turns = (*(shown.brief or NO_OVERRIDES).since, Message(role="assistant", text=shown.expected_text))
        working = tuple(
            turn.model_copy(update={"text": shorten(turn.text, LONGEST_RESULT)}) if turn.role == "tool" else turn
            for turn in turns[-len(working) :]
        )
    return working if len(working_text(working)) <= LONGEST_WORKING else None
