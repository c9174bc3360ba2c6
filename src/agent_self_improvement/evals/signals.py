"""Finds the trouble that a run's own record shows. It calls no model."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from agent_self_improvement.capture.messages import fields_of, first, text_of
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.stored.insights import Signal
from agent_self_improvement.contracts.trajectory import ToolUse
from agent_self_improvement.text.formatting import printable, shorten
from agent_self_improvement.text.personal import REDACTED, without_personal_details
from agent_self_improvement.text.words import words

CALLS_IN_A_LOOP = 3
LONGEST_ERROR, LONGEST_WORDING = 400, 120
GAP = "…"

_TRACEBACK = "Traceback (most recent call last)"
_ERROR = re.compile(
    r"(?i)\s*(?:[\w.]{0,80}(?:error|exception)\s*[:(]|failed\s*(?::|to\b)|traceback \(most"
    r"|(?:an )?error (?:occurred|while|executing|calling|invoking|\d{3}\b))"
)
_LABEL = re.compile(r"(?i)^(?:[\w.]*(?:error|exception)\s*:\s*)+")
_REPR = re.compile(r"""^([\w.]+)\((["'])(.*)\2\)""")
_VARIABLE = re.compile(
    r"""(?P<status>(?i:http|status|code)\W{0,3}[1-5]\d\d\b)|(?<!\w)(["'`]).*?\2(?!\w)"""
    r"|[^\s,;()]*(?:\d|@|://)(?:[^\s;()]*[^\s,;:.()])?"
)


@dataclass(frozen=True)
class Finding:
    signal: Signal
    subject: str = ""
    """An error's wording without its particulars, or the tool that was called in a loop."""
    tool: str = ""

    @property
    def key(self) -> tuple[str, str]:
        """The same for findings with one cause."""
        return self.signal, " ".join(words(self.subject))

    def matches(self, subject: str) -> bool:
        return words(self.subject) == words(subject)


def findings_in(run: Run) -> Iterator[Finding]:
    uses = run.trajectory.tool_uses if run.events else []
    yield from filter(None, map(error_in, uses))
    calls = Counter((use.call.name, text_of(dict(sorted(use.call.arguments.items())))) for use in uses)
    yield from (Finding("loop", name, name) for (name, _), count in calls.items() if count >= CALLS_IN_A_LOOP)
    if run.error is not None:
        yield Finding("failure", wording_of(run.error, []))
    elif run.cut_short:
        yield Finding("cut-short")
    # A log may end at a tool call, and so may a run whose application makes the call.
    elif not run.output.strip() and not any(run.imported or use.outcome == "passed_on" for use in uses):
        yield Finding("empty")


def shows(run: Run, signal: str, subject: str) -> bool:
    """With no subject, any finding of that signal counts."""
    found = [finding for finding in findings_in(run) if finding.signal == signal]
    return any(not subject or finding.matches(subject) for finding in found)


def error_in(use: ToolUse) -> Finding | None:
    if (error := error_of(use)) is None:
        return None
    values = [value for value in use.call.arguments.values() if isinstance(value, str)]
    return Finding("tool-error", wording_of(error, values), use.call.name)


def error_of(use: ToolUse) -> str | None:
    """Many tools return their error as text or as JSON, and do not raise it."""
    fields = fields_of(use.result) if use.result.lstrip().startswith("{") else {}
    if fields.get("error") or fields.get("status") == "error" or fields.get("success") is False:
        told = fields.get("error") if isinstance(fields.get("error"), str | dict) else None
        return text_of(fields_of(told).get("message") or told or first(fields, "message", "reason", "detail"))
    return use.result if use.failed or _ERROR.match(use.result) else None


def wording_of(error: str, values: list[str]) -> str:
    """The error with a gap for each number, id, quotation and argument, so that its repeats read the same."""
    before, has_traceback, after = error.strip().partition(_TRACEBACK)
    lines = before.strip().splitlines() or (after.strip().splitlines()[::-1] if has_traceback else [])
    line = _REPR.sub(r"\1: \3", printable(lines[0][:LONGEST_ERROR]) if lines else "")
    for value in (value for value in values if 2 < len(value) <= LONGEST_ERROR):
        line = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", GAP, line)
    line = _VARIABLE.sub(lambda found: found["status"] or GAP, line)
    line = without_personal_details(line).replace(REDACTED, GAP)
    message = _LABEL.sub("", line)
    return shorten(message if words(message) else line, LONGEST_WORDING).rstrip(".") or "no reason given"
