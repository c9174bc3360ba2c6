"""Writes runs out for a model to read, within a limit on tokens."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, takewhile

from agent_self_improvement.contracts.artifacts import DESCRIPTION_PREFIX
from agent_self_improvement.contracts.evaluation import CaseResult
from agent_self_improvement.contracts.images import described_input
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.contracts.trajectory import CommandRun, ModelCall, StepAttempt, ToolUse, Trajectory
from agent_self_improvement.text.formatting import as_text, counted, estimate_tokens

SHORTEST_FIELD, LONGEST_FIELD = 400, 40_000
"""In characters. Rather than cut fields shorter, fewer runs are shown."""


@dataclass(frozen=True)
class _Line:
    label: str
    text: str
    is_key: bool = False
    """The task, an error or the outcome. These are never left out."""

    def written(self, longest: int) -> str:
        text = self.text.strip()
        if len(text) > longest:
            text = f"{text[: longest // 2]} […{len(text) - longest:,} characters…] {text[-longest // 2 :]}"
        # Indented, so that no text from a user or a tool can pose as a label.
        return f"{self.label}: " + "\n    ".join(text.splitlines())


def transcripts(results: Sequence[CaseResult], texts: Mapping[str, str], tokens: int) -> list[str]:
    """As many of the runs as fit, and at least one. Long fields lose their middle, and all are cut to one length."""
    runs = [[line for line in _lines(result, texts) if line.text.strip()] for result in results]
    fitting = bisect_right([*accumulate(_tokens([run], SHORTEST_FIELD) for run in runs)], tokens)
    runs = runs[:fitting] or [_without_middle(run, tokens) for run in runs[:1]]
    lengths = range(SHORTEST_FIELD, LONGEST_FIELD + 1, 100)
    longest = lengths[max(bisect_right(lengths, tokens, key=lambda length: _tokens(runs, length)) - 1, 0)]
    return [_written(run, longest) for run in runs]


def whole_transcript(result: CaseResult) -> str:
    """All that any transcript of the run could hold, with nothing cut or named."""
    return "\n".join(line.text for line in _lines(result, {}))


def _written(lines: Sequence[_Line], longest: int) -> str:
    return "\n".join(line.written(longest) for line in lines)


def _tokens(runs: Sequence[Sequence[_Line]], longest: int) -> int:
    return sum(estimate_tokens(_written(run, longest)) for run in runs)


def _without_middle(lines: Sequence[_Line], tokens: int) -> list[_Line]:
    """Keeps the lines that are nearest to a key line."""
    keys = [at for at, line in enumerate(lines) if line.is_key]
    distances = [min(abs(at - key) for key in keys) for at in range(len(lines))]

    def within(reach: int) -> list[_Line]:
        kept: list[_Line] = []
        for is_near, group in groupby(zip(distances, lines, strict=True), lambda each: each[0] <= reach):
            run = [line for _, line in group]
            kept += run if is_near else [_Line("left out", counted(len(run), "line"))]
        return kept

    fitting = bisect_right(range(max(distances)), tokens, key=lambda reach: _tokens([within(reach)], SHORTEST_FIELD))
    return within(max(fitting - 1, 0))


def _lines(result: CaseResult, texts: Mapping[str, str]) -> Iterator[_Line]:
    case, evaluation = result.case, result.evaluation
    yield _Line("application's system message", case.brief.system if case.brief else "")
    yield from (_turn(turn, "earlier ") for turn in case.history)
    yield _Line("variables", as_text(case.variables) if case.variables else "")
    trajectory = evaluation.trajectory
    yield _Line("the user's scenario, which the agent never sees", case.scenario, is_key=True)
    opening = described_input(case) or (trajectory.input if trajectory else "")
    yield _Line("user" if case.is_conversation else "input", opening, is_key=True)
    yield from (_turn(turn, "earlier ") for turn in (case.brief.since if case.brief else ()))
    if trajectory and case.is_conversation:
        yield from _conversation(trajectory, texts)
    else:
        yield from _events(trajectory, texts, set()) if trajectory else ()
        yield _Line("answer", (evaluation.output if trajectory else evaluation.answer) or "(no text)", is_key=True)
    yield _Line("expected", case.wanted, is_key=True)
    yield _Line("rubric", case.rubric if case.rubric and case.rubric != case.wanted else "")
    yield _Line("score", f"{evaluation.score or 0:.2g} out of 1. {evaluation.reason}", is_key=True)
    comment = case.reception.comment if case.reception else ""
    yield _Line("a person's comment on an earlier answer", "" if comment in evaluation.reason else comment)


def _conversation(trajectory: Trajectory, texts: Mapping[str, str]) -> Iterator[_Line]:
    """The lines that follow the user's first message."""
    told: set[str] = set()
    for position, turn in enumerate(trajectory.by_turn):
        yield _Line("user", turn.input if position else "")
        yield from _events(turn, texts, told)
        yield _Line("agent", turn.output)


def _turn(turn: Message, prefix: str) -> _Line:
    return _Line(prefix + turn.role, " ".join([turn.text, *map(str, turn.calls)]))


def _events(trajectory: Trajectory, texts: Mapping[str, str], told: set[str]) -> Iterator[_Line]:
    """`told` gathers the messages that have been written out, so that each is shown once."""
    has_steps = len({step.step for step in trajectory.steps}) > 1
    for entry in trajectory.entries:
        match entry:
            case StepAttempt() if has_steps:
                yield _Line("step", f"{entry.step} ({entry.step_type})")
                yield _Line("step's error", entry.error or "", is_key=True)
                if entry.output is not None and all(call.step != entry.step for call in trajectory.model_calls):
                    yield _Line("step's output", as_text(entry.output))
            case ModelCall(purpose="answer"):
                for message in _new_messages(trajectory.prompt(entry)):
                    if message.text != trajectory.input and message.text not in told:
                        told.add(message.text)
                        yield _Line(f"{message.role} message", _with_names(message.text, texts))
                is_the_answer = entry is trajectory.model_calls[-1] and _text(entry) == trajectory.output.strip()
                yield _Line("model", "" if is_the_answer else _text(entry))
                yield _Line("model's error", entry.error or "", is_key=True)
            case CommandRun():
                yield _Line("command's stderr", entry.stderr)
                yield from (_Line(f"file {it.kind}", f"{it.path}\n{it.diff}") for it in entry.changes)
            case ToolUse():
                yield _Line("tool call", str(entry.call), is_key=entry.failed)
                yield _Line(_result_label(entry), entry.result, is_key=entry.failed)


def _result_label(use: ToolUse) -> str:
    if use.outcome == "not_run":  # Or the writer would take it for what the real tool returns.
        return "stand-in result, as the tool does not run in a test"
    return "tool error" if use.failed else "tool result"


def _text(call: ModelCall) -> str:
    return call.reply.text.strip() if call.reply else ""


def _new_messages(prompt: Sequence[Message]) -> list[Message]:
    """Leaves out the earlier turns. They are examples from other cases, or have been written out already."""
    latest = takewhile(lambda message: message.role == "user", reversed(prompt))
    return [*(message for message in prompt if message.role == "system"), *[*latest][::-1]]


def _with_names(message: str, texts: Mapping[str, str]) -> str:
    """Names the prompts that a message holds, which tells the reader which prompt drove which call."""
    for name, text in sorted(texts.items(), key=lambda each: -len(each[1])):
        if text.strip() and not name.startswith(DESCRIPTION_PREFIX):  # A description may be any common phrase.
            message = message.replace(text.strip(), f"<{name}>", 1)
    return message
