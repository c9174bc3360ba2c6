"""promptfoo's CSV, where `__expected` columns hold assertions. Those that are code are named, and never run."""

import re
from collections.abc import Mapping
from typing import Any

from agent_self_improvement.contracts.cases import Check
from agent_self_improvement.contracts.text import as_text, shorten
from agent_self_improvement.implementations.evaluation.scorers import checks

_COLUMN = re.compile(
    r"__(expected\d*|metadata\b.*|config:.*|description|prefix|suffix|metric|threshold)", re.IGNORECASE
)
_OTHERS = (
    "javascript|fn|eval|python|ruby|webhook|file|answer-relevance|bleu|gleu|meteor|rouge-n|classifier|cost|latency|"
    "factuality|g-eval|levenshtein|moderation|perplexity(?:-score)?|select-best|word-count|finish-reason|guardrails|"
    r"(?:is|contains)-(?:html|sql|xml)|is-refusal|(?:is-valid|context|model-graded|trace)-[a-z-]+|[a-z]+(?:-[a-z0-9]+)+(?=[:(])"
)
_ASSERTION = re.compile(
    rf"(?P<type>(?:not-)?(?:{'|'.join(checks.TYPES)}|grade|{_OTHERS}))(?:\((?P<threshold>\d+(?:\.\d+)?)\))?(?::(?P<value>.*))?",
    re.DOTALL,
)
_BEYOND_US = re.compile(r"\{\{ ?\w.*}}|\{%|\A(cosine|dot|euclidean)[:(]")
"""A template with more than a variable in it, or another measure of likeness."""
_NEED_NO_VALUE = re.compile(r"(not-)?(is-|contains-(json|html|sql|xml))")


def is_column(name: str) -> bool:
    return _COLUMN.fullmatch(name) is not None


def is_assertion(name: str) -> bool:
    return name.casefold().startswith("__expected")


def applied(fields: dict[str, Any], values: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The case's fields with what these columns say, and each assertion that cannot be run."""
    own = {
        name.casefold(): as_text(value) for name, value in values.items() if is_column(name) and value not in (None, "")
    }
    fields = fields | {"input": f"{own.get('__prefix', '')}{fields['input']}{own.get('__suffix', '')}"}
    kept, left_out, tags = list[Check](), list[str](), [*fields.get("tags", ())]
    for name, text in own.items():
        if name.startswith("__metadata:"):
            tags += _tags(name.removeprefix("__metadata:"), text)
        elif is_assertion(name) and text.strip():
            check = _check(_filled(text, values))
            if _BEYOND_US.search(check.value) or not checks.can_run(check):
                left_out.append(shorten(text, 70))
            elif check.type == "equals" and "expected" not in fields:
                fields["expected"] = check.value
            else:
                kept.append(check)
    return fields | {"checks": kept, "tags": sorted({tag.casefold() for tag in tags})}, left_out


def _check(text: str) -> Check:
    found = _ASSERTION.fullmatch(text.strip())
    if not (found and (found["value"] or found["threshold"] or _NEED_NO_VALUE.match(found["type"]))):
        return Check(type="equals", value=text)  # A label may well be "cost" or "contains".
    kind = "llm-rubric" if found["type"] == "grade" else found["type"]
    return Check(
        type=kind,
        value=(found["value"] or "").strip(),
        threshold=float(found["threshold"]) if found["threshold"] else None,
    )


def _filled(text: str, values: Mapping[str, Any]) -> str:
    return re.sub(r"\{\{\s*(\w+)\s*\}\}", lambda found: as_text(values.get(found[1], found[0])), text)


def _tags(key: str, text: str) -> list[str]:
    items = [item.replace(r"\,", ",") for item in re.split(r"(?<!\\),", text)] if key.endswith("[]") else [text]
    prefix = "" if (key := key.removesuffix("[]")) in ("tag", "tags") else f"{key}:"
    return [prefix + item.strip() for item in items if item.strip()]
