"""Tells what each column of a case file holds, from its name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from agent_self_improvement.contracts.components.commands import COMMAND_SCORER
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.evals.formats import promptfoo
from agent_self_improvement.tables.rows import VARIABLE
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.text.words import bare, same_name

ASSERTION, PROMPTFOO = "assertion", "promptfoo's own"
FIELD, IGNORED = "a field of expected", "ignored"
ALTERNATIVES, BRIEF, CHECKS, IN_JSON = "asi_alternatives", "asi_brief", "asi_checks", "asi_json"
"""Only `asi cases export` writes these."""
IMAGES = "attached_images"
"""Not `images`, which a file may have as a variable."""
USER_SIDE = ("follow_ups", "scenario")
REQUIREMENTS = ("must_say", "must_call", "must_not_call", "call_order")
SYNONYMS = {
    "input": (
        *("question", "prompt", "query", "text", "message", "utterance", "request", "body", "sentence"),
        *("inputs", "input text", "user input", "user message", "user query", "messages", "conversations"),
    ),
    "expected": (
        *("expected output", "expected answer", "expected response", "expected result", "answer", "output", "label"),
        *("target", "ideal", "reference", "response", "completion", "ground truth", "gold", "correct answer"),
        *("outputs", "reference outputs"),
    ),
    "expected_calls": ("calls", "tool calls", "expected tool calls"),
    "variables": ("vars",),
    "history": ("turns", "earlier turns"),
    "tool_results": ("recordings", "recorded tool results"),
    **dict.fromkeys((*USER_SIDE, *REQUIREMENTS), ()),
    IMAGES: (),
    "rubric": (),
    "conversation": ("conversation id", "session", "session id"),
    "tags": ("tag",),
    "golden": (),
    **dict.fromkeys((ALTERNATIVES, BRIEF, CHECKS, IN_JSON), ()),
}
SEVERAL = (
    *("answers", "correct answers", "expected answers", "accepted answers", "acceptable answers"),
    *("references", "ground truths"),
)
"""A list in one of these columns is of several right answers."""
LAST_RESORTS = {"input": ("instruction", "description"), "expected": ("intent", "category", "class", *SEVERAL)}
"""These often mean something else, so they count only when no other column has the role."""
_ROLES = {bare(name): role for role, names in SYNONYMS.items() for name in (role, *names)}
_LAST_RESORTS = {bare(name): role for role, names in LAST_RESORTS.items() for name in names}
CHATS = ("messages", "conversations")
_NESTED = re.compile(
    r"(?:(?P<input>inputs?\.|vars\.|input_)|outputs?\.|output_|(?P<reference>reference\.))(?P<key>.+)",
    re.IGNORECASE | re.DOTALL,
)
"""A key of `inputs` or `outputs`, as `nested` or a data frame names it, or as LangSmith's CSV does."""


@dataclass(frozen=True)
class Columns:
    """`input` and `expected` are the user's own choices. An empty `expected` says that there is none."""

    input: str | None
    expected: str | None
    scorer: str = "exact"
    is_opened: bool = False
    """Until then, the column that the user chose may be inside another."""

    def role(self, name: str) -> str:
        if (role := self._own_role(name)) == VARIABLE and (found := _NESTED.fullmatch(name)):
            return "input" if found["input"] else "expected"
        return role

    def keys(self, names: Sequence[str]) -> dict[str, re.Match[str]]:
        """The nested columns. Beside a plain `question`, `input_tokens` is not one."""
        found = {name: match for name in names if (match := _NESTED.fullmatch(name))}
        dotted = {name: match for name, match in found.items() if name[match.start("key") - 1] == "."}
        roles = {name: self._own_role(name) for name in names if bare(name) not in _LAST_RESORTS}
        has_plain_input = any(role == "input" and name not in found for name, role in roles.items())
        has_plain_answer = any(is_known(name, "expected") for name in names)
        is_prefixed = any(match["input"] for name, match in found.items() if name not in dotted)
        return found if is_prefixed and not has_plain_input and not has_plain_answer else dotted

    def _own_role(self, name: str) -> str:
        chosen = {
            role: column for role, column in (("input", self.input), ("expected", self.expected)) if column is not None
        }
        for role, column in chosen.items():
            if column and same_name(column, name):
                return role
        if promptfoo.is_column(name):
            return ASSERTION if promptfoo.is_assertion(name) else PROMPTFOO
        role = _ROLES.get(bare(name)) or _LAST_RESORTS.get(bare(name), VARIABLE)
        return VARIABLE if role in chosen else role

    def roles(self, names: Sequence[str]) -> dict[str, str]:
        roles, keys = {name: self._own_role(name) for name in names}, self.keys(names)
        self._settle_nested(roles, keys)
        for role in SYNONYMS:
            rivals = [name for name in names if roles[name] == role]
            outright = [name for name in rivals if bare(name) == bare(role)]
            several = [name for name in rivals if bare(name) in map(bare, SEVERAL)]
            likely = outright or [name for name in rivals if bare(name) not in _LAST_RESORTS] or several or rivals
            if len(set(map(bare, likely))) > 1:
                fix = f"Choose one with `{role}=`." if role in ("input", "expected") else f"Rename one to {role!r}."
                listed = " and ".join(map(repr, likely))
                raise InputError(
                    f"{listed} could each be the {role} column. {fix}", code="ambiguous_column", columns=likely
                )
            roles |= {name: VARIABLE for name in rivals if name not in likely}
        self._settle_by_format(roles)
        for name in (name for name in names if roles[name] == VARIABLE and name not in keys):
            _require_no_misspelt_check(name)
        if self.is_opened or not any(bare(name) in ("inputs", "vars", "variables") for name in names):
            self._require_essentials(roles)
        return roles

    def _settle_nested(self, roles: dict[str, str], keys: dict[str, re.Match[str]]) -> None:
        inputs = {name: found["key"] for name, found in keys.items() if found["input"]}
        outputs = {name: found["key"] for name, found in keys.items() if not found["input"]}
        # In an experiment's results, `outputs` is what the model said.
        answers = {name: key for name, key in outputs.items() if keys[name]["reference"]} or outputs
        plain = {role for name, role in roles.items() if name not in keys and bare(name) not in _LAST_RESORTS}
        roles |= dict.fromkeys(inputs, VARIABLE) | dict.fromkeys(outputs, IGNORED)
        if "input" not in plain and inputs:
            found = _among(inputs, "input", self.input) or ([] if self.input else [*inputs])
            if len(found) > 1:
                listed = shorten(" and ".join(repr(inputs[name]) for name in found), 200)
                raise InputError(
                    f"{listed} could each be the input. Choose one with `input=`.",
                    code="ambiguous_column",
                    columns=[inputs[name] for name in found],
                )
            roles |= dict.fromkeys(found, "input")
        if "expected" in plain or self.expected == "":
            return
        if self.expected:
            roles |= dict.fromkeys(
                (_among(answers, "", self.expected) or _among(inputs, "", self.expected)), "expected"
            )
        else:
            named = [*answers] if len(answers) == 1 else _among(answers, "expected", None)
            is_one = len(named) == 1 and self.scorer != "json"
            roles |= {named[0]: "expected"} if is_one else dict.fromkeys(answers, FIELD)
            roles |= {
                name: VARIABLE
                for name in roles
                if answers and bare(name) in _LAST_RESORTS and name not in keys and roles[name] == "expected"
            }

    def _settle_by_format(self, roles: dict[str, str]) -> None:
        is_promptfoo = any(role == ASSERTION and name != promptfoo.LISTED for name, role in roles.items())
        roles |= {name: VARIABLE for name, role in roles.items() if is_promptfoo and role == "scenario"}
        variables = [name for name, role in roles.items() if role == VARIABLE]
        if is_promptfoo:
            # To promptfoo, every plain column is a variable, whatever it is called.
            roles |= {name: VARIABLE for name, role in roles.items() if role == "expected" and self.expected is None}
            if "input" not in roles.values() and self.input is None and len(variables) == 1:
                roles[variables[0]] = "input"
        if _has_chats(roles):
            roles |= {name: "tools" for name in variables if key_of(name) in ("tools", "functions")}

    def _require_essentials(self, roles: dict[str, str]) -> None:
        present, listed = set(roles.values()), shorten(", ".join(map(repr, roles)), 200)
        if "input" not in present and (self.input or "scenario" not in present):
            missing = f"no column is named {self.input!r}" if self.input else "no column is named 'input'"
            raise InputError(
                f"{missing} (found: {listed}). Add a header, or name the column with `input=`.",
                code="missing_column",
                role="input",
            )
        answers = {"expected", "expected_calls", "rubric", *REQUIREMENTS, ASSERTION, FIELD}
        is_answered = present & answers or _has_chats(roles) or self.scorer.startswith(COMMAND_SCORER)
        if self.expected and "expected" not in present:
            raise InputError(
                f"no column is named {self.expected!r} (found: {listed}). Correct `expected=`.",
                code="missing_column",
                role="expected",
            )
        if self.expected is None and VARIABLE in present and not (is_answered or present & {*USER_SIDE}):
            raise InputError(
                f"no column is named 'expected' (found: {listed}). "
                "Name it with `expected=`, or give `expected=''` if there is none.",
                code="missing_column",
                role="expected",
            )


def _require_no_misspelt_check(name: str) -> None:
    """As a variable, it would leave its check out of every score."""
    checks = {bare(role): role for role in ("expected_calls", *REQUIREMENTS)}
    if bare(name) not in _ROLES and (close := get_close_matches(bare(name), checks, 1, cutoff=0.9)):
        raise InputError(
            f"{name!r} looks like a misspelling of {checks[close[0]]!r}. Correct it, or move it into `variables`.",
            code="ambiguous_column",
            columns=[name],
        )


def key_of(name: str) -> str:
    return found["key"] if (found := _NESTED.fullmatch(name)) else name


def is_known(name: str, role: str) -> bool:
    return _ROLES.get(bare(name)) == role


def _among(keys: dict[str, str], role: str, chosen: str | None) -> list[str]:
    if chosen:
        return [name for name, key in keys.items() if same_name(chosen, name) or same_name(chosen, key)][:1]
    outright = [name for name, key in keys.items() if bare(key) == role]
    several = [name for name, key in keys.items() if role == "expected" and bare(key) in map(bare, SEVERAL)]
    return outright or [name for name, key in keys.items() if is_known(key, role)] or several


def _has_chats(roles: dict[str, str]) -> bool:
    return any(role == "input" and bare(key_of(name)) in CHATS for name, role in roles.items())
