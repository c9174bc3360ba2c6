"""Tells what each column of a case file holds, from its name."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.text import bare, shorten
from agent_self_improvement.implementations.evaluation import promptfoo

VARIABLE, ASSERTION, PROMPTFOO = "variable", "assertion", "promptfoo's own"
BRIEF, CHECKS, IN_JSON = "asi_brief", "asi_checks", "asi_json"
"""Only `asi cases export` writes these."""
SYNONYMS = {
    "input": (
        *("question", "prompt", "query", "text", "message", "utterance", "request", "body", "sentence"),
        *("inputs", "input text", "user input", "user message", "user query", "messages", "conversations"),
    ),
    "expected": (
        *("expected output", "expected answer", "expected response", "expected result", "answer", "output", "label"),
        *(
            "target",
            "ideal",
            "reference",
            "response",
            "completion",
            "ground truth",
            "gold",
            "correct answer",
            "outputs",
        ),
    ),
    "expected_calls": ("calls", "tool calls", "expected tool calls"),
    "variables": ("vars",),
    "history": ("turns", "earlier turns"),
    "tool_results": ("recordings", "recorded tool results"),
    "rubric": (),
    "conversation": ("conversation id", "session", "session id"),
    "tags": ("tag",),
    "golden": (),
    **dict.fromkeys((BRIEF, CHECKS, IN_JSON), ()),
}
LAST_RESORTS = {"input": ("instruction", "description"), "expected": ("intent", "category", "class")}
"""These often mean something else, so they count only when no other column has the role."""
_ROLES = {bare(name): role for role, names in SYNONYMS.items() for name in (role, *names)}
_LAST_RESORTS = {name: role for role, names in LAST_RESORTS.items() for name in names}
CHATS = ("messages", "conversations")


@dataclass(frozen=True)
class Columns:
    """`input` and `expected` are the user's own choices. An empty `expected` says that there is none."""

    input: str | None
    expected: str | None

    def role(self, name: str) -> str:
        chosen = {
            role: column for role, column in (("input", self.input), ("expected", self.expected)) if column is not None
        }
        for role, column in chosen.items():
            if column and _same(column, name):
                return role
        if promptfoo.is_column(name):
            return ASSERTION if promptfoo.is_assertion(name) else PROMPTFOO
        role = _ROLES.get(bare(name)) or _LAST_RESORTS.get(bare(name), VARIABLE)
        return VARIABLE if role in chosen else role

    def roles(self, names: Sequence[str]) -> dict[str, str]:
        roles = {name: self.role(name) for name in names}
        for role in SYNONYMS:
            rivals = [name for name in names if roles[name] == role]
            outright = [name for name in rivals if bare(name) == bare(role)]
            likely = outright or [name for name in rivals if bare(name) not in _LAST_RESORTS] or rivals
            if len(set(map(bare, likely))) > 1:
                fix = f"Choose one with --{role}." if role in ("input", "expected") else f"Rename one to {role!r}."
                raise InputError(f"{' and '.join(map(repr, likely))} could each be the {role} column. {fix}")
            roles |= {name: VARIABLE for name in rivals if name not in likely}
        self._settle_by_format(roles)
        self._require_essentials(roles)
        return roles

    def _settle_by_format(self, roles: dict[str, str]) -> None:
        variables = [name for name, role in roles.items() if role == VARIABLE]
        if ASSERTION in roles.values():  # To promptfoo, every plain column is a variable, whatever it is called.
            roles |= {name: VARIABLE for name, role in roles.items() if role == "expected" and self.expected is None}
            if "input" not in roles.values() and self.input is None and len(variables) == 1:
                roles[variables[0]] = "input"
        if _has_chats(roles):
            roles |= {name: "tools" for name in variables if name in ("tools", "functions")}

    def _require_essentials(self, roles: dict[str, str]) -> None:
        present, listed = set(roles.values()), shorten(", ".join(map(repr, roles)), 200)
        if "input" not in present:
            missing = f"no column is named {self.input!r}" if self.input else "no column is named 'input'"
            raise InputError(f"{missing} (found: {listed}). Add a header, or name the column with --input.")
        is_answered = present & {"expected", "expected_calls", "rubric", ASSERTION} or _has_chats(roles)
        if self.expected and "expected" not in present:
            raise InputError(f"no column is named {self.expected!r} (found: {listed}). Correct --expected.")
        if self.expected is None and VARIABLE in present and not is_answered:
            raise InputError(
                f"no column is named 'expected' (found: {listed}). "
                "Name it with --expected, or give --expected '' if there is none."
            )


def _has_chats(roles: dict[str, str]) -> bool:
    return any(role == "input" and bare(name) in CHATS for name, role in roles.items())


def _same(first: str, second: str) -> bool:
    return (bare(first) or first) == (bare(second) or second)
