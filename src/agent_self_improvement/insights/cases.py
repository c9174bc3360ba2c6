"""Makes learn cases of an insight's runs. Each has a check that fails if the fault is there."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

from pydantic import JsonValue

from agent_self_improvement.cases import split
from agent_self_improvement.cases.run_cases import content_of, label_of, latest_answered
from agent_self_improvement.contracts.cases import Case, Check, Recording
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.ids import CaseId, RunId
from agent_self_improvement.contracts.llm import JsonSchema, ToolSpec
from agent_self_improvement.contracts.overrides import NO_OVERRIDES, RequestOverrides
from agent_self_improvement.contracts.runs import Run, is_the_operators
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.stored.insights import Insight
from agent_self_improvement.contracts.trajectory import ToolUse
from agent_self_improvement.evals import signals
from agent_self_improvement.insights import symptoms
from agent_self_improvement.insights.learnable import keep_learnable, place_traffic
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.text.personal import without_personal_details
from agent_self_improvement.text.words import keywords

MOST_WITH_THE_FAULT, SIMILAR, RANDOM = 30, 10, 6
RUNS_CONSIDERED, COMPARED_CHARACTERS = 1000, 2000
UNSERVED = "Does not give the user what they asked for"
DODGED = "Gives up on what the user asked for without a good reason, or makes a call that would fail as this one did: "
LONGEST_CALL = 600


def add_cases(uow: UnitOfWork, settings: Settings, insight: Insight) -> None:
    """Adds runs that show the fault, and some others.

    Similar runs often have it too, though no model read them. Random ones show whether a fix brings it on elsewhere.
    """
    place_traffic(uow, settings)
    faulty = [*islice(_learnable(uow, insight.run_ids), MOST_WITH_THE_FAULT)]
    if not faulty and not cases_of(uow, insight):
        raise InputError(
            f"Every run that shows {insight.id} is held out, so there is none to learn from. Import more runs, or "
            "have the model read more: run `asi insights` with a higher `max_calls=`.",
            code="no_cases",
        )
    have = {case.label.run_id for case in cases_of(uow, insight) if case.label}
    others = [] if have else _others(uow, faulty, {*insight.run_ids})
    made = (_case(uow, settings, insight, run) for run in (*faulty, *others) if run.id not in have)
    cases = {case.stamp: case for case in made}
    stored = uow.cases.by_stamps(cases)
    if new := [case for stamp, case in cases.items() if stamp not in stored]:
        uow.cases.add(new)
        split.note_change(uow, "cases.added", str(len(new)), "pipeline")


def cases_of(uow: UnitOfWork, insight: Insight) -> list[Case]:
    return [case for case in uow.cases.in_split("learn") if case.insight == insight.id]


def _others(uow: UnitOfWork, faulty: Sequence[Run], known: Collection[RunId]) -> list[Run]:
    runs = latest_answered(uow, RUNS_CONSIDERED)
    words = {run.id: {*keywords(run.input[:COMPARED_CHARACTERS])} for run in (*runs, *faulty)}
    everywhere = Counter(word for own in words.values() for word in own)
    in_faulty = Counter(word for run in faulty for word in words[run.id])
    # A word weighs by how much commoner it is where the fault is.
    weights = {word: count / len(faulty) - everywhere[word] / len(words) for word, count in in_faulty.items()}
    rest = sorted(run.id for run in runs if run.id not in known)
    closest = sorted(rest, key=lambda run_id: -math.fsum(weights.get(word, 0) for word in words[run_id]))
    return [*islice(_learnable(uow, closest), SIMILAR), *islice(_learnable(uow, rest), RANDOM)]


def _learnable(uow: UnitOfWork, run_ids: Iterable[RunId]) -> Iterator[Run]:
    runs = filter(None, map(uow.runs.get, run_ids))
    return (run for run in runs if keep_learnable(uow, [run.id]))


def _case(uow: UnitOfWork, settings: Settings, insight: Insight, run: Run) -> Case:
    asked = content_of(uow, run, anonymous=not is_the_operators(run))
    errors = tuple(_recorded_error(use) for use in run.trajectory.tool_uses if use.outcome == "refused")
    # Saying nothing avoids any fault, and must not pass for a fix.
    checks = tuple(dict.fromkeys((_check(uow, insight, run), *_not_dodged(insight, run), Check(type="not-empty"))))
    fields = {"checks": checks, "tags": (insight.id,), "recordings": (*errors, *asked.recordings)}
    content = asked.model_copy(update={**fields, "brief": _with_its_tools(asked.brief, run)})
    (place,) = split.place([content], uow.cases, settings.evidence, can_hold_out=False)
    # Even on the operator's own run, the check's words may be another user's or a tool's.
    label = label_of(uow, run, asked, by_user=False, is_trusted=settings.feedback.trust_end_users)
    # It has no answer that could hold for one user alone, so a writer may generalise from it.
    label = label.model_copy(update={"insight": insight.id, "is_personal": False})
    return Case(**dict(content), id=CaseId.of(insight.id, run.id), group=place.group, split="learn", label=label)


def _with_its_tools(brief: RequestOverrides | None, run: Run) -> RequestOverrides | None:
    """Many logs hold no schemas. A tool that is not offered cannot be called, so its calls stand for its schema."""
    known = brief.tools if brief else ()
    arguments = defaultdict[str, dict[str, JsonSchema]](dict)
    for call in run.calls if run.imported else ():
        arguments[call.name] |= {name: _schema_of(value) for name, value in call.arguments.items()}
    missing = [
        ToolSpec(name=name, description="", parameters={"type": "object", "properties": properties})
        for name, properties in arguments.items()
        if all(tool.name != name for tool in known)
    ]
    return (brief or NO_OVERRIDES).model_copy(update={"tools": (*known, *missing)}) if missing else brief


def _schema_of(value: JsonValue) -> JsonSchema:
    if isinstance(value, list):
        return {"type": "array", "items": _schema_of(value[0] if value else "")}
    if isinstance(value, dict):
        return {"type": "object", "properties": {name: _schema_of(each) for name, each in value.items()}}
    return {"type": {bool: "boolean", int: "number", float: "number"}.get(type(value), "string")}


def _recorded_error(use: ToolUse) -> Recording:
    """A recording is only text, so it says that it is an error."""
    return Recording(name=use.call.name, arguments=use.call.arguments, result=f"Error: {use.result}")


def _not_dodged(insight: Insight, run: Run) -> list[Check]:
    """A recorded error comes back only for the very same call, so any other call, or none, would pass for a fix."""
    for use in run.trajectory.tool_uses if insight.kind == "tool-error" else ():
        if (finding := signals.error_in(use)) and finding.matches(insight.subject):
            failed = f"{shorten(str(use.call), LONGEST_CALL)} -> {shorten(use.result, signals.LONGEST_ERROR)}"
            return [Check(type="not-fault", value=DODGED + without_personal_details(failed))]
    return []


def _check(uow: UnitOfWork, insight: Insight, run: Run) -> Check:
    if not insight.is_a_symptom:
        return Check(type=f"not-{insight.kind}", value=insight.subject)
    feedback = uow.runs.feedback(run.id)
    comment = symptoms.reception_of(run, feedback).comment if symptoms.in_feedback(run, feedback) else ""
    complaint = f"Gives cause for this complaint: {without_personal_details(comment)}"
    return Check(type="not-fault", value=complaint if comment else UNSERVED)
