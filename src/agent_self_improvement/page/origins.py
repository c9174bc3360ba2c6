"""Finds where each part of a recorded prompt came from. Only text that matches its source is attributed."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from agent_self_improvement.contracts.artifacts import Blueprint, Rule
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.context import SUMMARY_NOTE
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.errors import NotFound
from agent_self_improvement.contracts.evaluation import Evaluation
from agent_self_improvement.contracts.events import EarlierTurn, ModelRequested
from agent_self_improvement.contracts.ids import VersionId
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import Run, Task
from agent_self_improvement.contracts.stored.memory import Fact
from agent_self_improvement.contracts.trajectory import ModelCall, Trajectory, quoted_runs
from agent_self_improvement.text.front_matter import body_of

Kind = Literal["backstory", "file", "prompt", "rule", "fact", "example", "turn", "summary", "application", "input"]

_PLACEHOLDER = re.compile(r"\{\{.*?\}\}|\{%.*?%\}")


class Origin(Record):
    message: int
    """The message's position in the request."""
    start: int
    stop: int
    """The part of its text, in code points."""
    kind: Kind
    ref: str = ""
    """The id of the fact, case or earlier run, or the name of the file or prompt."""


def origins_in_run(uow: UnitOfWork, run: Run, entry: int) -> list[Origin]:
    stored = [it for event in run.events if isinstance(event, ModelRequested) for it in event.new_messages]
    trajectory = Trajectory.of(run, uow.runs.as_turns(quoted_runs(run)))
    return _origins_in(uow, trajectory, entry, run, run.version_id, stored)


def origins_in_answer(uow: UnitOfWork, answer: Evaluation, entry: int, version: VersionId) -> list[Origin]:
    case = uow.cases.by_ids([answer.case_id]).get(answer.case_id)
    if case is None or answer.trajectory is None:
        return []
    task = Task(input=case.input, history=case.history, brief=case.brief)
    return _origins_in(uow, answer.trajectory, entry, task, version)


def _origins_in(
    uow: UnitOfWork,
    trajectory: Trajectory,
    entry: int,
    task: Task,
    version: VersionId,
    stored: Sequence[Message | EarlierTurn] = (),
) -> list[Origin]:
    """For the model call that is this entry. `stored` is the trajectory's messages, with pointers to earlier runs."""
    call = next(iter(trajectory.entries[entry:]), None)
    if not isinstance(call, ModelCall):
        raise NotFound(f"Entry {entry} of the trajectory is not a model call.")
    cases, facts = uow.cases.by_ids(trajectory.sources), uow.memory.by_ids(trajectory.sources)
    sources = _Sources(task, Blueprint(uow.versions.artifacts(version)), [*cases.values()], [*facts.values()])
    sent = [message for part in call.messages for message in stored[part.start : part.stop]]
    return sources.origins(
        trajectory.prompt(call), {at: it.run for at, it in enumerate(sent) if isinstance(it, EarlierTurn)}
    )


@dataclass(frozen=True)
class _Sources:
    """All that a prompt may have been made from."""

    task: Task
    blueprint: Blueprint
    cases: Sequence[Case]
    facts: Sequence[Fact]

    def origins(self, prompt: Sequence[Message], runs: Mapping[int, str]) -> list[Origin]:
        """`runs` names the earlier run that each of some positions quotes."""
        asked = max((at for at, message in enumerate(prompt) if message.role == "user"), default=len(prompt))
        found: list[Origin] = []
        exchange: tuple[Kind, str] | None = None
        for at, message in enumerate(prompt[: asked + 1]):
            if message.role == "system" or at == asked:
                found += self._parts(at, message.text, is_system=at != asked)
                continue
            if message.role == "user":
                exchange = ("turn", runs[at]) if at in runs else self._exchange(prompt[at:asked])
            if exchange:
                found.append(Origin(message=at, start=0, stop=len(message.text), kind=exchange[0], ref=exchange[1]))
        return found

    def _exchange(self, messages: Sequence[Message]) -> tuple[Kind, str] | None:
        """What the exchange that opens these messages is."""
        opening, *rest = messages
        if [*messages] == [*self.task.history[-len(messages) :]]:
            return "application" if self.task.brief else "turn", ""
        for fact in self.facts:
            if fact.kind == "answer" and rest and rest[0].text == fact.value and self.task.input in opening.text:
                return "fact", fact.id
        shown = [case for case in self.cases if case.input in opening.text or opening in case.history]
        return ("example", max(shown, key=lambda case: len(case.input)).id) if shown else None

    def _parts(self, at: int, text: str, *, is_system: bool) -> list[Origin]:
        """Of two sources that match the same text, the one that is named first has it."""
        found: list[Origin] = []
        for kind, ref, span in self._instructions(text) if is_system else self._input(text):
            if span and all(span[1] <= other.start or other.stop <= span[0] for other in found):
                found.append(Origin(message=at, start=span[0], stop=span[1], kind=kind, ref=ref))
        return sorted(found, key=lambda origin: origin.start)

    def _instructions(self, text: str) -> Iterator[tuple[Kind, str, tuple[int, int] | None]]:
        version = self.blueprint
        yield "application", "", _span(text, [self.task.brief.system] if self.task.brief else [])
        for path, content in version.files.items():
            yield "file", path, _filled(text, body_of(content))
        yield "backstory", "", _filled(text, version.backstory)
        for name, prompt in (version.prompts | version.step_prompts).items():
            yield "prompt", name, _filled(text, prompt)
        for rule in version.named(Rule).values():
            yield "rule", "", _filled(text, f"- {rule.text}")
        summary = re.search(f"{re.escape(SUMMARY_NOTE)}\n.*", text)
        yield "summary", "", summary.span() if summary else None
        for fact in (fact for fact in self.facts if fact.kind != "answer"):
            listed = f"- {_quoted(fact.key)}: {_quoted(fact.value)}"
            yield (
                "fact",
                fact.id,
                _span(text, [listed]) or _span(text, [f"you were told: {fact.value}"], whole_line=True),
            )

    def _input(self, text: str) -> Iterator[tuple[Kind, str, tuple[int, int] | None]]:
        if text != self.task.input:
            for name, prompt in self.blueprint.step_prompts.items():
                yield "prompt", name, _filled(text, prompt)
        yield "input", "", _span(text, [self.task.input])


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _filled(text: str, template: str) -> tuple[int, int] | None:
    """Where the template stands, whatever its placeholders were filled with."""
    return _span(text, _PLACEHOLDER.split(template))


def _span(text: str, pieces: Sequence[str], *, whole_line: bool = False) -> tuple[int, int] | None:
    """From the first of the pieces to the last, if the text has them all in that order."""
    start, stop = None, 0
    for piece in filter(None, map(str.strip, pieces)):
        if (at := text.find(piece, stop)) < 0:
            return None
        start, stop = at if start is None else start, at + len(piece)
    if start is None:
        return None
    return text.rfind("\n", 0, start) + 1 if whole_line else start, stop
