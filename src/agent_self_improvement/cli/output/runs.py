"""Prints runs."""

import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from agent_self_improvement.agent import Agent
from agent_self_improvement.cli.app import emit, exit_with, invocation
from agent_self_improvement.cli.output.terminal import advise, err, say, table
from agent_self_improvement.contracts import events
from agent_self_improvement.contracts.events import PromptBuilt
from agent_self_improvement.contracts.images import described_input
from agent_self_improvement.contracts.llm import Delta, ignore_text
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.stored.questions import Question
from agent_self_improvement.text.formatting import counted, shorten
from agent_self_improvement.traces.run_import import ImportedRuns
from agent_self_improvement.views.runs import RunView


def version_of(pinned: Run | events.RunResumed) -> str:
    if isinstance(pinned, Run) and pinned.imported:
        return "imported"
    return f"version {pinned.version}" if pinned.version else "a trial's candidate"


def typed_lines() -> Iterator[str]:
    while True:
        if sys.stdin.isatty():
            say("> ", "bold", to=err, end="")
        line = sys.stdin.readline()
        if not line or line.strip() in ("/quit", "/exit"):
            return
        if line.strip():
            yield line.rstrip("\r\n")


@dataclass
class AnswerPrinter:
    """A terminal sees the text as it comes. A pipe gets just the final output, with no false starts."""

    shown: str = ""

    @property
    def on_text(self) -> Callable[[Delta], None]:
        return self._show if sys.stdout.isatty() and not invocation.as_json else ignore_text

    def _show(self, delta: Delta) -> None:
        say("\n(starting again)\n" if delta.restart and self.shown else delta.text, end="")
        self.shown = "" if delta.restart else self.shown + delta.text

    def finish(self, run: Run, agent: Agent) -> None:
        if self.shown:
            say()
        if run.output and not self.shown.endswith(run.output):
            say(run.output)
        for warning in dict.fromkeys(_warnings(run)):
            say(warning, "yellow", to=err)
        status = "" if run.status == "completed" else f" · {run.status}"
        scored = f" · {run.scored}" if run.scored else " · shortcut" if run.took_shortcut else ""
        say(f"{run.id}{status} · {version_of(run)} · {run.usage}{scored}", "dim", to=err)
        if run.status == "waiting":
            show_questions(questions_of(run, agent))
        elif run.status in ("paused", "queued"):
            worker = ", or asi worker" if run.status == "queued" else ""
            say(f"To carry it on: asi runs resume {run.id}{worker}")


def questions_of(run: Run, agent: Agent) -> list[Question]:
    waiting = agent.questions.list() if run.status == "waiting" else []
    return [question for question in waiting if question.root == run.id]


def report(run: Run, agent: Agent, answer: AnswerPrinter | None = None) -> None:
    """Prints where a run stands, and fails if it did."""
    data = dict(RunView.of(run)) | {"questions": questions_of(run, agent)}
    emit(data, lambda: (answer or AnswerPrinter()).finish(run, agent))
    if run.error:
        exit_with(run.error)


def show_questions(questions: Sequence[Question]) -> None:
    for question in questions:
        say(question.question, "bold")
        say(f"  {question.run_id}, step {question.step}, {question.asked_at.astimezone():%Y-%m-%d %H:%M}", "dim")
        if proposal := question.proposal_id:
            say(f"  asi approve {proposal}   or   asi reject {proposal}")
        else:
            options = f"   options: {' | '.join(question.options)}" if question.options else ""
            say(f"  asi answer {question.id} TEXT{options}")


def _warnings(run: Run) -> Iterator[str]:
    for event in run.events:
        if isinstance(event, PromptBuilt):
            yield from (
                f"{{{{ {name} }}}} had no value, and was sent as typed. Give --var {shlex.quote(name + '=VALUE')}."
                for name in event.unfilled
            )
    if run.cut_short:
        yield "The reply was cut short. To allow more: asi propose --set max_output_tokens=N"


def show_runs(latest: Sequence[Run]) -> None:
    rows = [
        (
            run.id,
            f"{run.started_at.astimezone():%m-%d %H:%M}",
            run.version or ("imported" if run.imported else "trial"),
            f"{run.status}, cut short" if run.cut_short else run.status,
            shorten(f"(child) {run.input}" if run.parent else described_input(run), 40),
            shorten(run.error or run.output, 40),
        )
        for run in latest
    ]
    table(
        ("run", "when", "version", "status", "input", "output"),
        rows,
        unbroken=4,
        if_empty='No runs yet. Try: asi run "some text"',
    )


def show_imported(done: ImportedRuns) -> None:
    known = f" {done.duplicates:,} were there already." if done.duplicates else ""
    say(
        f"Added {counted(done.added, 'run')} from {counted(done.conversations, 'conversation')}, "
        f"and {counted(done.feedback, 'piece')} of feedback.{known}"
    )
    if done.columns:
        say("Columns: " + ", ".join(f"{name} ({role})" for name, role in done.columns.items()), "dim")
    for note in done.notes:
        advise(note)
    if done.added:
        say("Next: asi insights")
