"""Prints runs."""

import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from agent_self_improvement.agent import Agent
from agent_self_improvement.cli.advice import for_cli
from agent_self_improvement.cli.app import emit, exit_with, invocation
from agent_self_improvement.cli.output.terminal import advise, err, say, table
from agent_self_improvement.contracts import events
from agent_self_improvement.contracts.components.context import ContextItem
from agent_self_improvement.contracts.events import Event, PromptBuilt
from agent_self_improvement.contracts.images import described_input
from agent_self_improvement.contracts.llm import Delta, ignore_text
from agent_self_improvement.contracts.runs import Feedback, Run
from agent_self_improvement.contracts.stored.questions import Question
from agent_self_improvement.contracts.trajectory import Trajectory
from agent_self_improvement.runtime.confidence.calibration import Calibration
from agent_self_improvement.runtime.limits.breakers import Reading
from agent_self_improvement.text.formatting import as_text, counted, shorten
from agent_self_improvement.traces.run_import import ImportedRuns
from agent_self_improvement.views.runs import RunView


def _version(pinned: Run | events.RunResumed) -> str:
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
        say(f"{run.id}{status} · {_version(run)} · {run.usage}{scored}", "dim", to=err)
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


def show_breakers(readings: Sequence[Reading]) -> None:
    rows = [
        (
            each.name,
            f"open until {each.open_until.astimezone():%m-%d %H:%M:%S}" if each.open_until else "closed",
            "no limit" if each.limit is None else f"{each.count:g} of {each.limit:g}",
        )
        for each in readings
    ]
    table(("breaker", "state", "count"), rows, unbroken=3)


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


def show_run(run: Run, trajectory: Trajectory, feedback: Sequence[Feedback]) -> None:
    say(f"{run.id} · {_version(run)} · {run.status} · {run.usage}", "bold")
    rows = [("input", described_input(run)), *((f"var {name}", str(value)) for name, value in run.variables.items())]
    if run.brief:
        system = [("system", run.brief.system)] if run.brief.system else []
        rows = [*system, *((turn.role, turn.text) for turn in run.history), *rows]
    if run.assignment:
        rows.append(("child of", f"{run.parent}, with tools: {', '.join(sorted(run.assignment.tools)) or 'none'}"))
    for before, event in zip((None, *run.events), run.events, strict=False):
        if before and event.step not in (before.step, "") and not isinstance(event, events.StepStarted):
            rows.append(("back in", event.step))
        rows += [*_work_rows(event, trajectory), *_aside_rows(event), *_course_rows(event)]
    rows.append(("error", for_cli(run.error)) if run.error else ("output", run.output))
    if run.cut_short:
        rows.append(("cut short", "A reply stopped at max_output_tokens."))
    for given in feedback:
        said = given.model_dump(exclude={"id", "run_id", "created_at", "key"}, exclude_none=True)
        listed = ", ".join(f"{name}: {as_text(value)}" for name, value in said.items())
        rows.append(("feedback", f"{listed} ({given.created_at.astimezone():%Y-%m-%d %H:%M})"))
    table(None, rows)


def _work_rows(event: Event, trajectory: Trajectory) -> Iterator[tuple[str, str]]:
    match event:
        case events.StepStarted():
            yield "step", event.step if event.attempt == 1 else f"{event.step}, attempt {event.attempt}"
        case PromptBuilt():
            yield "  prompt", f"for {event.model}, with tools: {', '.join(event.tools) or 'none'}"
            yield from (("  included", _item(item)) for item in event.included)
            yield from (("  left out", _item(item)) for item in event.left_out)
            yield from _prompt_rows(event, trajectory)
        case events.ModelReplied():
            yield "  model", f"{event.message.text} ({event.usage}; finish: {event.finish})".strip()
            if event.dropped:
                yield "  not taken", ", ".join(event.dropped)
        case events.CallFailed():
            yield "  no reply", f"{event.error} ({event.usage})"
        case events.ToolCalled():
            yield "  call", str(event.call)
        case events.ToolReturned():
            yield f"  {event.outcome}", shorten(event.result, 300)
        case events.StepFinished():
            yield "  gave", shorten(as_text(event.output), 200) + (f" (on to {event.jump})" if event.jump else "")
        case events.StepFailed():
            yield "  failed", for_cli(event.error)


def _aside_rows(event: Event) -> Iterator[tuple[str, str]]:
    match event:
        case events.HistorySummarised():
            yield "  summary", f"{event.message.text} ({event.usage}{'' if event.is_usable else '; not used'})"
        case events.FunctionReturned() if event.usage.calls:
            yield "  function", "no model call was captured, so its cost is unknown (see docs/agents/functions.md)"
        case events.CommandRan():
            yield "  command", "was stopped" if event.status is None else f"exited with {event.status}"
            yield from (("  stderr", shorten(text, 300)) for text in filter(None, [event.stderr]))
            yield from ((f"  {change.kind}", change.path) for change in event.changes)
        case events.ShortcutTaken():
            yield "  shortcut", f"a classifier was {event.confidence:.0%} sure, so the model was not asked"
        case events.Sampled():
            said = ", ".join(map(str, event.message.calls)) or event.message.text
            yield "  sample", f"{shorten(said, 200)} ({event.usage})"
        case events.ConfidenceScored():
            signals = (f"{name} {value:.2f}" for name, value in event.signals or ())
            recalled = ["so it gave a person's earlier answer"] if event.then == "recall" else []
            yield "  scored", ", ".join([str(event), *signals, *recalled])


def _course_rows(event: Event) -> Iterator[tuple[str, str]]:
    match event:
        case events.QuestionAsked():
            yield "  asked", f"{event.question} ({event.question_id})"
        case events.QuestionAnswered():
            yield "  was told", event.answer
        case events.ChildrenSpawned():
            yield "  spawned", ", ".join(event.runs)
        case events.Guarded():
            yield "  guard", event.guard
        case events.RunResumed(switched_from=old):
            yield "resumed", f"on {_version(event)}" + (f", in place of version {old}" if old else "")


def _prompt_rows(built: PromptBuilt, trajectory: Trajectory) -> Iterator[tuple[str, str]]:
    """The messages of the first request that the prompt was sent in."""
    call = next((it for it in trajectory.model_calls if it.step == built.step and it.started_at >= built.at), None)
    for message in trajectory.prompt(call) if call else ():
        yield f"  sent {message.role}", shorten(message.text or ", ".join(map(str, message.calls)), 300)


def _item(item: ContextItem) -> str:
    return f"{item.kind} {item.ref}, about {item.tokens} tokens"


def show_calibration(calibration: Calibration) -> None:
    say(str(calibration), "bold")
    if calibration.brier is not None:
        say(
            f"{calibration.right:.0%} were right. Out of sample, the Brier score is {calibration.brier:.3f}, "
            f"against {calibration.base_brier:.3f} for that share alone. Lower is better."
        )
    rows = [
        (f"{each.threshold:g}", f"{each.asks:.0%}", "-" if each.right is None else f"{each.right:.0%} of {each.kept:,}")
        for each in calibration.thresholds
    ]
    if rows:
        table(("threshold", "would ask", "the rest were right"), rows, unbroken=3)
    if calibration.threshold is not None:
        say(f"A run asks a person below {calibration.threshold:g}.")
    elif calibration.is_scoring:
        say("No run asks. To change that, set threshold under [confidence] in asi.toml.")
    else:
        say("Runs are not being scored. To start, set record = true under [confidence] in asi.toml.")
