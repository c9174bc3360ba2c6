"""The reflection's tools for drawing facts from episodes, and preferences from corrections.

An episode's lessons and its bookmark are stored in one transaction, so a crash neither loses nor repeats them.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pydantic import BaseModel, ValidationError

from agent_self_improvement.cases import split
from agent_self_improvement.contracts.cases import CaseContent
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.events import PromptBuilt, ToolReturned
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.images import described_input
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import owner_of
from agent_self_improvement.contracts.stored.consolidation import REFLECTION_ID, Bookmark
from agent_self_improvement.contracts.stored.memory import SHARED, Entry, scope_of
from agent_self_improvement.contracts.tools import RunContext, tool
from agent_self_improvement.memory.facts import in_days
from agent_self_improvement.memory.policy import MemoryPolicy, Vetted
from agent_self_improvement.memory.recall import origin_of
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.text.model_json import own_object
from agent_self_improvement.text.personal import without_personal_details
from agent_self_improvement.text.terms import terms_of
from agent_self_improvement.traces.episodes import Episode, EpisodeFilter

MAX_UNREADABLE_REPLIES = 3
MAX_LESSONS, MAX_QUOTES, MAX_QUOTE_CHARACTERS = 5, 4, 1000
REFLECTIONS_CHECKED, EVERY_REFLECTION = 20, 10**9
CONFIDENCE = 0.6
PREFERENCE = "preference: "
UNREADABLE, WITHDRAWN = "unreadable", "withdrawn"


class PickedEpisode(Record):
    run_id: str
    scope: str
    """Identifies the user, so that erasure finds this reflection even after the run has expired."""
    sources: tuple[str, ...]
    """The ids of the run and of the corrections that were new when it was picked."""


class Lesson(BaseModel):
    key: str
    value: str


class Lessons(BaseModel):
    facts: list[Lesson] = []
    preferences: list[Lesson] = []


@dataclass(frozen=True)
class Consolidation:
    _store: Store
    _policy: MemoryPolicy
    _episode_filter: EpisodeFilter
    _episodes_a_run: int

    @tool(read_only=True)
    def pick_episodes(self, context: RunContext) -> list[PickedEpisode]:
        """Choose the episodes that have something new: corrected ones first, and last those that were tried before."""
        with self._store.read() as uow:
            reflections = uow.runs.of_workflow(REFLECTION_ID, REFLECTIONS_CHECKED)
            under_way = [run.id for run in reflections if run.status == "running"]
            if under_way[-1:] != [context.run_id]:
                return []  # An older reflection is working on the same episodes.
            marked = [(episode, _bookmark(uow, episode.run.id)) for episode in self._episode_filter.recent(uow)]
        marked.sort(key=lambda pair: (pair[1].readings, pair[0].went_well))
        picks = (
            PickedEpisode(run_id=each.run.id, scope=scope_of(owner_of(each.run)), sources=_unread(each, mark))
            for each, mark in marked
        )
        return [pick for pick in picks if pick.sources][: self._episodes_a_run]

    @tool(idempotent=True)
    def read_episode(self, episode: PickedEpisode) -> str:
        """Give the record of an episode, for a model to read."""
        with self._store.write() as uow:
            if (found := self._episode_filter.one(uow, episode.run_id)) is None:
                return "{}"
            mark = _bookmark(uow, found.run.id)
            uow.bookmarks.save(mark.model_copy(update={"readings": mark.readings + 1}))
        return json.dumps(_record(found, episode), ensure_ascii=False)

    @tool(idempotent=True)
    def keep_lessons(self, episode: PickedEpisode, reply: str, context: RunContext) -> list[str]:
        """Pass what a model drew from an episode to the memory policy, and say what became of each."""
        lessons = _parsed(reply)
        with self._store.read() as uow:
            found = self._episode_filter.one(uow, episode.run_id)
            injected = [context.host.blueprint.prompt, *(_recalled(uow, found) if found else ())]
        vetted = []
        for entry in self._entries(found, episode, lessons) if found and lessons else ():
            with suppress(InputError):
                vetted.append(self._policy.vet(entry, injected))
        with self._store.write() as uow:
            if (found := self._episode_filter.one(uow, episode.run_id)) is None:
                return [WITHDRAWN]  # It has been erased or held out since it was picked.
            mark = _bookmark(uow, found.run.id)
            if lessons is None:
                uow.bookmarks.save(mark.model_copy(update={"unreadable_replies": mark.unreadable_replies + 1}))
                return [UNREADABLE]
            if mark.drawn.issuperset(episode.sources):
                return []
            uow.bookmarks.save(Bookmark(run_id=mark.run_id, drawn=mark.drawn.union(episode.sources)))
            return [outcome for each in vetted if (outcome := self._write(uow, each, found))]

    def _entries(self, episode: Episode, pick: PickedEpisode, lessons: Lessons) -> Iterator[Entry]:
        """Keeps only lessons that share a word with their source, to drop those that the model made up."""
        run, record = episode.run, _record(episode, pick)
        stated = [record["request"], *record["tool_results"]] if run.id in pick.sources and episode.went_well else []
        kinds = (
            ("", lessons.facts, stated, "Drawn from a run by reflection."),
            (PREFERENCE, lessons.preferences, record["corrections"], "Drawn from a correction by reflection."),
        )
        for prefix, drawn, source, reason in kinds:
            source_terms = terms_of(" ".join(map(str, source)))
            for lesson in (
                each for each in drawn[:MAX_LESSONS] if each.key.strip() and terms_of(each.value) & source_terms
            ):
                key, value = prefix + lesson.key.strip(), lesson.value.strip()
                if _needs_review(episode):
                    key, value = without_personal_details(key), without_personal_details(value)
                yield Entry(
                    key=key,
                    value=value,
                    user=run.user,
                    source="agent",
                    reason=reason,
                    confidence=CONFIDENCE,
                    expires_at=in_days(self._policy.settings.days),
                    run_id=run.id,
                    heard_from=owner_of(run),
                    origin=origin_of(CaseContent(input=described_input(run))),
                )

    def _write(self, uow: UnitOfWork, vetted: Vetted, episode: Episode) -> str | None:
        if _is_superseded(uow, vetted.entry, episode):
            return None
        try:
            written = self._policy.write(
                uow, vetted, hold=_needs_review(episode) and self._policy.settings.review_shared
            )
        except InputError:
            return "refused"
        if vetted.entry.scope == SHARED:
            split.move_to_learn(CaseContent(input=described_input(episode.run)), uow)
        return written.outcome


def reflections_on(uow: UnitOfWork, user: str) -> list[RunId]:
    """The reflection runs whose log may quote this user."""
    scope, listed = scope_of(user), uow.runs.of_workflow(REFLECTION_ID, EVERY_REFLECTION)
    runs = filter(None, (uow.runs.get(run.id) for run in listed))
    return [run.id for run in runs if any(isinstance(e, ToolReturned) and scope in e.result for e in run.events)]


def _unread(episode: Episode, mark: Bookmark) -> tuple[str, ...]:
    if episode.run.status != "completed" or mark.unreadable_replies >= MAX_UNREADABLE_REPLIES:
        return ()
    sources = [episode.run.id] if episode.went_well else [each.id for each in episode.feedback if each.correction]
    return tuple(source for source in sources if source not in mark.drawn)[:MAX_QUOTES]


def _record(episode: Episode, pick: PickedEpisode) -> dict[str, Sequence[str]]:
    """What the model reads. It omits the agent's answer, which may only repeat the prompt."""
    actions = episode.actions[-MAX_QUOTES:] if episode.run.id in pick.sources else ()
    corrections = (each.correction for each in episode.feedback if each.correction and each.id in pick.sources)
    return {
        "request": shorten(episode.run.input, MAX_QUOTE_CHARACTERS),
        "tool_results": [shorten(f"{action.call.name}: {action.result}", MAX_QUOTE_CHARACTERS) for action in actions],
        "corrections": [shorten(correction, MAX_QUOTE_CHARACTERS) for correction in corrections],
    }


def _parsed(reply: str) -> Lessons | None:
    with suppress(ValidationError):
        return Lessons.model_validate(own_object(reply, [*Lessons.model_fields]))
    return None


def _recalled(uow: UnitOfWork, episode: Episode) -> list[str]:
    built = (event for event in episode.run.events if isinstance(event, PromptBuilt))
    return [fact.value for fact in uow.memory.by_ids({item.ref for each in built for item in each.included}).values()]


def _needs_review(episode: Episode) -> bool:
    """Whether its lessons would be shared, and come from more than the operator's own words."""
    return episode.run.user is None and (not episode.is_operators or bool(episode.actions))


def _is_superseded(uow: UnitOfWork, entry: Entry, episode: Episode) -> bool:
    """Episodes are read late and in any order, so one must not overwrite a newer fact or decision."""
    last = uow.memory.last_in_slot(entry.scope, entry.slot)
    if last is None or last.has_expired:
        return False
    if last.ending in ("forgotten", "reverted"):
        return last.value == entry.value
    source = uow.runs.get(last.run_id) if last.run_id else None
    return last.source == "operator" or (source.started_at if source else last.created_at) > episode.run.started_at


def _bookmark(uow: UnitOfWork, run_id: RunId) -> Bookmark:
    return uow.bookmarks.get(run_id) or Bookmark(run_id=run_id)
