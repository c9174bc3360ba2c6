"""Prints one run, event by event."""

from collections.abc import Iterator, Sequence

from agent_self_improvement.cli.advice import for_cli
from agent_self_improvement.cli.output.runs import version_of
from agent_self_improvement.cli.output.terminal import say, table
from agent_self_improvement.contracts import events
from agent_self_improvement.contracts.components.context import ContextItem
from agent_self_improvement.contracts.events import Event, PromptBuilt
from agent_self_improvement.contracts.images import described_input
from agent_self_improvement.contracts.runs import Feedback, Run
from agent_self_improvement.contracts.trajectory import Trajectory
from agent_self_improvement.text.formatting import as_text, shorten


def show_run(run: Run, trajectory: Trajectory, feedback: Sequence[Feedback]) -> None:
    say(f"{run.id} · {version_of(run)} · {run.status} · {run.usage}", "bold")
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
            yield "resumed", f"on {version_of(event)}" + (f", in place of version {old}" if old else "")


def _prompt_rows(built: PromptBuilt, trajectory: Trajectory) -> Iterator[tuple[str, str]]:
    """The messages of the first request that the prompt was sent in."""
    call = next((it for it in trajectory.model_calls if it.step == built.step and it.started_at >= built.at), None)
    for message in trajectory.prompt(call) if call else ():
        yield f"  sent {message.role}", shorten(message.text or ", ".join(map(str, message.calls)), 300)


def _item(item: ContextItem) -> str:
    return f"{item.kind} {item.ref}, about {item.tokens} tokens"
