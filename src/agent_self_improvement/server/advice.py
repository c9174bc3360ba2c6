"""The server's names for the arguments and methods that messages suggest. They suit both the page and the API."""

import re
from typing import Any

from fastapi.responses import JSONResponse
from pydantic_core import to_json

from agent_self_improvement._util.advice import AdviceTranslator

NAMES = {
    "backstory": "a backstory",
    "columns": "the columns field",
    "encoding": "the encoding field",
    "estimate": "the estimate option",
    "expected": "the expected field",
    "input": "the input field",
    "insight": "the insight",
    "keep_version": "the option to keep its version",
    "max_calls": "the limit on model calls",
    "max_usd": "the limit on dollars",
    "name": "a name",
    "repeats": "the repeats field",
    "resume": "the command line's `--resume`",
    "reviewed": "the reviewed option",
    "scale": "the scale field",
    "settings": "settings",
    "share": "the share option",
    "sheet": "the sheet field",
    "user": "the user",
    "variables": "vars",
    "workflow": "a workflow",
    "agent.cases.doubted()": "Suspect labels in the Results view",
    "agent.cases.edit()": "Edit in the Cases view",
    "agent.improve(refit=True)": "a refit",
    "agent.improve(use_cache=False)": "the command line's `--no-cache`",
    "agent.memory.held()": "the Memory view",
    "agent.propose()": "the command line's `asi propose`",
    "agent.restore()": "the command line's `asi restore`",
    "agent.trials.stop()": "Stop in the Versions view",
}

CONTROLS = {
    r"approve\b.*": "Approve",
    r"reject\b.*": "Reject",
    r"improve": "Improve",
    r"eval": "“Score them” in the Cases view",
    r"cases add\b.*": "“Import a file” in the Cases view",
    r"cases edit\b.*": "Edit in the Cases view",
    r"cases remove": "Remove",
    r"cases list": "the Cases view",
    r"label .+": "“Compare answers blind”",
    r"label": "“Label some runs” in the Inbox",
    r"trial .+": "“Try on live traffic”",
    r"rollback\b.*": "“Roll back”",
    r"history|trial": "the Versions view",
    r"proposals|questions|answer|report\b.*": "the Inbox",
    r"rubric confirm": "“Confirm the rubric” in the Inbox",
    r"rubric draft": "“Draft a rubric” in the Inbox",
    r"runs import\b.*": "“Import a log” on the Overview",
    r"runs resume\b.*": "Resume",
    r"runs\b.*": "the Runs view",
    r"insights restore\b.*": "Restore",
    r"insights|status": "the Overview",
    r"memory revert\b.*": "Undo in the Audit view",
    r"memory (add|forget|search)\b.*": "the Memory view",
    r"tokens\b.*": "the Access view",
    r"audit": "the Audit view",
}
"""What does the work of each `asi` command on the page. A command that has no such thing is left as it is."""
COMMAND = re.compile(
    r"(?P<start>^|[.?] )?(?P<verb>\b[Rr]un )?`asi (?P<words>[^`]+)`"
    r"|(?<=: )asi (?P<bare>[\w ]+)"  # One that ends a message, ready to be copied.
)


def _control(command: re.Match[str]) -> str:
    asked = command["words"] or command["bare"]
    name = next((name for words, name in CONTROLS.items() if re.fullmatch(words, asked)), None)
    if name is None:
        return command[0]
    start = command["start"]
    text = f"{'Choose' if command['verb'][0] == 'R' else 'choose'} {name}" if command["verb"] else name
    return text if start is None else start + text[0].upper() + text[1:]


class _PageAdvice(AdviceTranslator):
    def __call__(self, message: str) -> str:
        return COMMAND.sub(_control, super().__call__(message))


def _with_value(name: str, value: object) -> str:
    text = ", ".join(f"{key}={each}" for key, each in value.items()) if isinstance(value, dict) else value
    return f"“{text}” in {name}" if name.endswith(" field") else f"{name} “{text}”"


for_server = _PageAdvice(NAMES, _with_value)


class WordedResponse(JSONResponse):
    def render(self, content: Any) -> bytes:
        return to_json(for_server.in_json(content), inf_nan_mode="null")
