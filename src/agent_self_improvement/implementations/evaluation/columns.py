"""Tells what each column of a case file holds, from its name."""

from collections.abc import Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.text import bare, shorten

VARIABLE = "variable"
SYNONYMS = {
    "input": ("question", "prompt", "query", "text", "message", "utterance", "request"),
    "expected": ("expected output", "expected answer", "answer", "output", "label", "target", "ideal", "reference"),
    "expected_calls": ("calls", "tool calls", "expected tool calls"),
    "variables": ("vars",),
    "history": ("turns", "earlier turns"),
    "tool_results": ("recordings", "recorded tool results"),
    "rubric": (),
    "conversation": ("conversation id", "session", "session id"),
    "tags": ("tag",),
    "golden": (),
}
_ROLES = {bare(name): role for role, names in SYNONYMS.items() for name in (role, *names)}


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
        role = _ROLES.get(bare(name), VARIABLE)
        return VARIABLE if role in chosen else role

    def roles(self, names: Sequence[str]) -> dict[str, str]:
        roles = {name: self.role(name) for name in names}
        for role in SYNONYMS:
            rivals = [name for name in names if roles[name] == role]
            if len(set(map(bare, rivals))) > 1:
                outright = [name for name in rivals if bare(name) == bare(role)]
                if not outright:
                    fix = f"Choose one with --{role}." if role in ("input", "expected") else f"Rename one to {role!r}."
                    raise InputError(f"{' and '.join(map(repr, rivals))} could each be the {role} column. {fix}")
                roles |= {name: VARIABLE for name in rivals if name not in outright}
        self._require_essentials(roles)
        return roles

    def _require_essentials(self, roles: dict[str, str]) -> None:
        present, listed = set(roles.values()), shorten(", ".join(map(repr, roles)), 200)
        if "input" not in present:
            missing = f"no column is named {self.input!r}" if self.input else "no column is named 'input'"
            raise InputError(f"{missing} (found: {listed}). Add a header, or name the column with --input.")
        if self.expected and "expected" not in present:
            raise InputError(f"no column is named {self.expected!r} (found: {listed}). Correct --expected.")
        if self.expected is None and VARIABLE in present and not present & {"expected", "expected_calls", "rubric"}:
            raise InputError(
                f"no column is named 'expected' (found: {listed}). "
                "Name it with --expected, or give --expected '' if there is none."
            )


def _same(first: str, second: str) -> bool:
    return (bare(first) or first) == (bare(second) or second)
