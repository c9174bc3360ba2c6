"""Lays a prompt out as a chat: instructions, examples as earlier turns, the conversation, the input."""

import json
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal

from pydantic import JsonValue

from agent_self_improvement.contracts.artifacts import TEMPLATE, Blueprint, Template
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.context import SUMMARY_NOTE, ContextPack
from agent_self_improvement.contracts.components.prompts import Variables
from agent_self_improvement.contracts.errors import AgentFailure
from agent_self_improvement.contracts.llm import Message, ToolCall, example_call_id
from agent_self_improvement.contracts.side_effects import DEFAULT_STAND_IN
from agent_self_improvement.prompts import hints, templates
from agent_self_improvement.prompts.memory_notes import memory_notes
from agent_self_improvement.text.formatting import as_text

# Without this, a model takes other people's messages for things that this user said.
EXAMPLES_NOTE = "The chat opens with {count} user messages from other conversations, as examples of how to respond."
# A child has its parent's backstory. If that says to delegate, each child would hand its task on again.
CHILD_NOTE = "In this chat you are a child agent, not the lead. The task is already split. Do your part yourself."
SPEAKERS = {"system": "", "user": "User: ", "assistant": "Assistant: ", "tool": "Tool: "}


class ChatComposer:
    def render(self, template: str, variables: Variables) -> str:
        return templates.render(template, variables)

    def evaluate(self, template: str, variables: Variables) -> JsonValue:
        return templates.evaluate(template, variables)

    def fill(self, text: str, variables: Variables) -> str:
        return templates.fill(text, variables)

    def as_one_text(self, messages: Sequence[Message]) -> str:
        return "\n\n".join(SPEAKERS[message.role] + message.text.strip() for message in messages)

    def user_message(self, blueprint: Blueprint, text: str, variables: Variables) -> str:
        template = blueprint.get(TEMPLATE, Template)
        return self.render(template.text, {**variables, "input": text}) if template else text

    def unfilled(self, blueprint: Blueprint, variables: Variables) -> list[str]:
        return templates.unfilled(blueprint.prompt, variables)

    def compose(self, blueprint: Blueprint, pack: ContextPack, message: str, variables: Variables) -> list[Message]:
        system = _instructions(blueprint, pack, variables)
        if pack.form:
            system = f"{system.rstrip()}\n\n{hints.format_hint(pack.form)}".lstrip()
        shown = [
            turn for number, case in enumerate(pack.examples) for turn in self._example(blueprint, pack, case, number)
        ]
        for fact in pack.facts:
            if fact.kind == "answer":  # As the last example, which even a small model follows.
                shown += [Message(role="user", text=message), Message(role="assistant", text=fact.value)]
        if shown:
            note = EXAMPLES_NOTE.format(count=sum(turn.role == "user" for turn in shown))
            system = f"{system.rstrip()}\n\n{note}".lstrip()
        notes = memory_notes(pack.facts)
        if pack.is_a_child:
            notes.append(CHILD_NOTE)
        if pack.summary:
            notes.append(f"{SUMMARY_NOTE}\n{json.dumps(pack.summary, ensure_ascii=False)}")
        system = "\n\n".join([system.rstrip(), *notes]).lstrip() if notes else system
        opening = [Message(role="system", text=system)] if system.strip() else []
        message = hints.with_call_hint(message, pack.hint, pack.tools) if pack.hint else message
        return [*opening, *shown, *pack.history, Message(role="user", text=message)]

    def _example(self, blueprint: Blueprint, pack: ContextPack, case: Case, number: int) -> Iterator[Message]:
        try:
            asked = self.user_message(blueprint, case.input, case.variables)
        except AgentFailure:
            return  # The example lacks one of the template's variables, which is no fault of this run.
        yield from case.history
        yield _turn("user", hints.with_call_hint(asked, hints.hint_of(case), pack.tools) if pack.hint else asked)
        yield from _renamed(case.brief.since, number) if case.brief else ()
        for position, expected in enumerate(case.expected_calls or ()):
            call = expected.model_copy(update={"id": example_call_id(number, position)})
            recorded = (r.result for r in case.recordings if (r.name, r.arguments) == (call.name, call.arguments))
            yield Message(role="assistant", calls=(call,))
            yield Message(role="tool", text=as_text(next(recorded, DEFAULT_STAND_IN)), answers=call)
        if case.expected is not None:
            yield _turn("assistant", case.expected_text)


@lru_cache(maxsize=1024)
def _turn(role: Literal["user", "assistant"], text: str) -> Message:
    """An example is in many prompts, and its messages keep their sizes and fingerprints."""
    return Message(role=role, text=text)


def _instructions(blueprint: Blueprint, pack: ContextPack, variables: Variables) -> str:
    own = templates.fill(blueprint.prompt, variables)
    if not pack.preamble.strip():
        return own
    if blueprint.own_text.strip() in pack.preamble:  # The application still sends the prompt that we started from.
        own = templates.fill(blueprint.prompt.removeprefix(blueprint.own_text.rstrip()), variables)
    return f"{pack.preamble}\n\n{own.strip()}" if own.strip() else pack.preamble


def _renamed(turns: Sequence[Message], example: int) -> Iterator[Message]:
    """The calls of several examples share a prompt, so each needs an id of its own."""
    ids = {call.id: f"ex{example:04}s{n:02}" for n, call in enumerate(call for turn in turns for call in turn.calls)}

    def renamed(call: ToolCall) -> ToolCall:
        return call.model_copy(update={"id": ids.get(call.id, call.id)})

    for turn in turns:
        calls, answers = tuple(map(renamed, turn.calls)), turn.answers and renamed(turn.answers)
        yield Message(role=turn.role, text=turn.text, calls=calls, answers=answers)
