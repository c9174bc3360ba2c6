"""Brings the stored insights up to date with the conversations."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from agent_self_improvement.contracts.artifacts import Version
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.ids import InsightId, RunId
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.stored.insights import Frequency, Insight
from agent_self_improvement.evals.signals import Finding
from agent_self_improvement.insights.conversations import Conversation
from agent_self_improvement.insights.frequency import Sightings
from agent_self_improvement.insights.reading import Sample

MOST_SIGNALS, MOST_RUN_IDS, MOST_TOOLS_NAMED = 50, 500, 2
TITLES = {
    "tool-error": "Error from {tools}: {subject}",
    "loop": "Calls {subject} again and again with the same arguments",
    "failure": "The run fails: {subject}",
    "cut-short": "The reply is cut short by the limit on tokens",
    "empty": "The reply is empty",
    "disliked": "Users give a low rating or complain",
    "repeated": "Users have to repeat themselves",
    "corrected": "Users correct the agent",
}
_STATE = ("status", "proposal_ids", "tried_at_count", "first_seen")


@dataclass(frozen=True)
class Recount:
    store: Store
    sample: Sample

    def save(self) -> None:
        with self.store.read() as uow:
            stored, lineage = {each.id: each for each in uow.insights.all()}, _lineage(uow)
            readings = {reading.run_id: reading for reading in uow.readings.all()}
        faults = [(it, self.sample.sightings(it.id, readings)) for it in stored.values() if it.kind == "fault"]
        explained = {each for fault, seen in faults if fault.status != "dismissed" for each in seen.shown}
        found = {it.id: (it, seen) for it, seen in (*faults, *self._signals(stored), *self._symptoms(explained))}
        # One that has a history stays, though no run shows it now.
        gone = (it for it in stored.values() if it.id not in found and (it.proposal_ids or it.status == "dismissed"))
        found |= {each.id: (each, Sightings({})) for each in gone}
        counted = [self._counted(_with_state(it, stored.get(it.id)), seen, lineage) for it, seen in found.values()]
        with self.store.write() as uow:
            for insight_id in stored.keys() - found.keys():
                uow.insights.remove(insight_id)
            for insight in counted:
                _save(uow, insight, stored.get(insight.id))

    def _signals(self, stored: Mapping[InsightId, Insight]) -> Iterator[tuple[Insight, Sightings]]:
        shown = defaultdict[tuple[str, str], dict[Conversation, RunId]](dict)
        findings = defaultdict[tuple[str, str], Counter[Finding]](Counter)
        for conversation in self.sample.conversations:
            for finding, run_id in conversation.findings:
                shown[key := finding.key].setdefault(conversation, run_id)
                findings[key][finding] += 1
        for rank, key in enumerate(sorted(shown, key=lambda key: -len(shown[key]))):
            old = stored.get(insight_id := InsightId.of(*key))
            if rank >= MOST_SIGNALS and not (old and (old.proposal_ids or old.status == "dismissed")):
                continue
            usual, owners = findings[key].most_common(1)[0][0], {each.owner for each in shown[key]}
            title = TITLES[usual.signal].format(subject=usual.subject, tools=_tools(findings[key]))
            # Wording that several users' runs share is nobody's own.
            own = tuple(digest(owner) for owner in owners if owner and len(owners) == 1 and usual.subject)
            insight = Insight(id=insight_id, kind=usual.signal, title=title, subject=usual.subject, owners=own)
            yield insight, Sightings(shown[key])

    def _symptoms(self, explained: set[Conversation]) -> Iterator[tuple[Insight, Sightings]]:
        """A symptom is listed only for conversations in which the model found no cause."""
        unexplained = [each for each in self.sample.conversations if each.symptoms and each not in explained]
        for symptom in dict.fromkeys(name for each in unexplained for name in each.symptoms):
            shown = {each: each.symptoms[symptom] for each in unexplained if symptom in each.symptoms}
            title = f"{TITLES[symptom]}, for another reason" if explained else TITLES[symptom]
            yield Insight(id=InsightId.of(symptom), kind=symptom, title=title), Sightings(shown)

    def _counted(self, insight: Insight, seen: Sightings, lineage: Sequence[Version]) -> Insight:
        conversations = self.sample.conversations
        fields: dict[str, object] = {
            **dict(seen.among(conversations)),
            "run_ids": tuple(seen.shown.values())[:MOST_RUN_IDS],
            "trend": seen.by_version(self._versions),
            **dict.fromkeys(("fixed_in", "before_fix", "since_fix")),
            "status": "open",
        }
        if fix := _fix_of(insight, lineage):
            with_fix = {each.number for each in lineage if each.number >= fix}
            since = [each for each in conversations if each.version in with_fix]
            earlier = [each for each in conversations if each.version < fix]
            # Retention deletes the runs from before the fix, so their figure is kept.
            kept = insight.before_fix if insight.fixed_in == fix else None
            before = kept if kept and kept.conversations > len(earlier) else seen.among(earlier)
            after = seen.among(since if seen.covers(since) else ())
            status = "reopened" if seen.has_returned(before, since) else "fixed"
            fields |= {"fixed_in": fix, "before_fix": before, "since_fix": after, "status": status}
        return insight.model_copy(update=fields | ({"status": "dismissed"} if insight.status == "dismissed" else {}))

    @cached_property
    def _versions(self) -> dict[int, list[Conversation]]:
        versions = defaultdict(list)
        for conversation in self.sample.conversations:
            versions[conversation.version].append(conversation)
        return versions


def with_present_status(uow: UnitOfWork, insights: Sequence[Insight]) -> list[Insight]:
    """A fix may have gone live, or been rolled back, since the runs were counted."""
    lineage = _lineage(uow) if any(each.proposal_ids for each in insights) else []
    return [_with_fix(each, _fix_of(each, lineage)) for each in insights]


def _with_fix(insight: Insight, fix: int | None) -> Insight:
    if fix == insight.fixed_in:
        return insight
    before = Frequency(**insight.model_dump(include={*Frequency.model_fields}))
    fields = {"fixed_in": fix, "before_fix": before if fix else None, "since_fix": Frequency() if fix else None}
    status = insight.status if insight.status == "dismissed" else "fixed" if fix else "open"
    return insight.model_copy(update={**fields, "status": status})


def _fix_of(insight: Insight, lineage: Sequence[Version]) -> int | None:
    return next((each.number for each in lineage if each.proposal_id in insight.proposal_ids), None)


def _with_state(insight: Insight, old: Insight | None) -> Insight:
    kept = (*_STATE, "fixed_in", "before_fix")
    return insight.model_copy(update={name: getattr(old, name) for name in kept}) if old else insight


def _save(uow: UnitOfWork, insight: Insight, as_read: Insight | None) -> None:
    """What changed while the runs were being counted stays as it is: a dismissal, a proposal or an erasure."""
    if (current := uow.insights.get(insight.id)) != as_read or current == insight:
        return
    present = uow.runs.states(insight.run_ids)
    if len(present) == len(insight.run_ids):
        uow.insights.save(insight)


def _tools(findings: Counter[Finding]) -> str:
    names = [*dict.fromkeys(finding.tool for finding, _ in findings.most_common())]
    return " and ".join(names) if len(names) <= MOST_TOOLS_NAMED else f"{names[0]} and {len(names) - 1} other tools"


def _lineage(uow: UnitOfWork) -> list[Version]:
    """The active version and its ancestors, newest first."""
    versions, found = {each.number: each for each in uow.versions.all()}, []
    number: int | None = uow.state.get().active
    while version := versions.pop(number or 0, None):
        found.append(version)
        number = version.parent
    return found
