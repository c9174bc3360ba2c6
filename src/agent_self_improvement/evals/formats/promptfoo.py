"""promptfoo's own columns, and the assertions in them. Those that are code are named, and never run."""

import csv
import io
import re
from collections.abc import Mapping
from typing import Any

from agent_self_improvement.contracts.cases import Check
from agent_self_improvement.evals.scorers import checks
from agent_self_improvement.evals.scorers.spelling import caseless
from agent_self_improvement.text.formatting import as_text, shorten

LISTED = "__assert"
"""The column for a test's `assert` list."""

_COLUMN = re.compile(
    r"__(expected\d*|assert|transform|metadata\b.*|config:.*|description|prefix|suffix|metric|threshold)", re.IGNORECASE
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
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_NEED_NO_VALUE = re.compile(r"(not-)?(is-|contains-(json|html|sql|xml))")


def is_column(name: str) -> bool:
    return _COLUMN.fullmatch(name) is not None


def is_assertion(name: str) -> bool:
    return name.casefold().startswith(("__expected", LISTED))


def metadata_columns(metadata: Mapping[str, Any]) -> dict[str, str]:
    def cell(value: Any) -> str:
        return ",".join(as_text(it).replace(",", r"\,") for it in (value if isinstance(value, list) else [value]))

    return {f"__metadata:{key}[]": cell(it) for key, it in metadata.items() if not isinstance(it, dict | None)}


def applied(
    fields: dict[str, Any], values: Mapping[str, Any], variables: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """The case's fields with what these columns say, and each assertion that cannot be run."""
    own = {
        name.casefold(): as_text(value) for name, value in values.items() if is_column(name) and value not in (None, "")
    }
    fields = fields | {"input": f"{own.get('__prefix', '')}{fields['input']}{own.get('__suffix', '')}"}
    listed = values.get(LISTED)
    asserted = [(_listed(it, variables), _named(it)) for it in (listed if isinstance(listed, list) else ())]
    tags = [*fields.get("tags", ())]
    for name, text in own.items():
        if name.startswith("__metadata:"):
            tags += _tags(name.removeprefix("__metadata:"), text)
        elif name.startswith("__expected") and text.strip():
            check = _check(filled(text, variables))
            threshold = own.get(f"__config:{name}:threshold", own.get("__config:__expected:threshold"))
            asserted.append((check.model_copy(update={"threshold": _number(threshold, check.threshold)}), text))
    asserted = [(check, text) for check, text in asserted if check.weight]
    if asserted and (threshold := own.get("__threshold")):
        members = tuple(check for check, _ in asserted)
        together = Check(type=checks.SET, members=members, threshold=_number(threshold, None))
        asserted = [(together, str(together))] if len(members) > 1 else asserted
    kept, left_out = list[Check](), list[str]()
    for check, text in asserted:
        if "__transform" in own or not _can_run(check):
            left_out.append(shorten(text, 70))
        elif check.type == "equals" and "expected" not in fields:
            fields["expected"] = check.value
        else:
            kept.append(check)
    return fields | {"checks": kept, "tags": sorted({tag.casefold() for tag in tags})}, left_out


def _can_run(check: Check) -> bool:
    return checks.can_run(check) and not _BEYOND_US.search(check.value) and all(map(_can_run, check.members))


def _number(value: Any, default: float | None) -> float | None:
    try:
        return default if value is None else float(as_text(value).replace(",", "."))
    except ValueError:
        raise ValueError(f"the threshold or weight {shorten(as_text(value), 40)!r} is not a number") from None


def _named(assertion: Any) -> str:
    if not (isinstance(assertion, dict) and "type" in assertion):
        return as_text(assertion)
    return ": ".join(as_text(assertion[key]) for key in ("type", "value") if key in assertion)


def _listed(assertion: Any, variables: Mapping[str, Any]) -> Check:
    """One that cannot be run gets a type that says so."""
    if not isinstance(assertion, dict) or assertion.get("transform"):
        return Check(type="code")
    kind, value = caseless(as_text(assertion.get("type"))), assertion.get("value")
    threshold, weight = _number(assertion.get("threshold"), None), _number(assertion.get("weight"), 1) or 0
    if kind == checks.SET and isinstance(listed := assertion.get("assert"), list):
        members = tuple(_listed(each, variables) for each in listed)
        return Check(type=kind, members=members, threshold=1 if threshold is None else threshold, weight=weight)
    if isinstance(value, str) and (whole := _VARIABLE.fullmatch(value)):
        value = variables.get(whole[1], value)
    if isinstance(value, list) and kind.endswith(("-any", "-all")):
        csv.writer(line := io.StringIO()).writerow(filled(as_text(item), variables) for item in value)
        value = line.getvalue().rstrip("\r\n")
    is_whole = value not in (None, "") or _NEED_NO_VALUE.match(kind) or (value == "" and kind.endswith("equals"))
    if not is_whole or (isinstance(value, list | dict) and not kind.endswith("equals")):
        return Check(type="unknown")
    text = "" if value is None else filled(as_text(value), variables)
    return Check(type=kind, value=text, threshold=threshold, weight=weight)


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


def filled(text: str, variables: Mapping[str, Any]) -> str:
    return _VARIABLE.sub(lambda found: as_text(variables.get(found[1], found[0])), text)


def _tags(key: str, text: str) -> list[str]:
    items = [item.replace(r"\,", ",") for item in re.split(r"(?<!\\),", text)] if key.endswith("[]") else [text]
    prefix = "" if (key := key.removesuffix("[]")) in ("tag", "tags") else f"{key}:"
    return [prefix + item.strip() for item in items if item.strip()]
