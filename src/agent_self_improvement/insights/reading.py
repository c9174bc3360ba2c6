"""Has a model read a sample of conversations, within a budget.

It describes what went wrong in a few, names the faults that recur in those notes, and then checks a random sample for
each fault. Counts come only from that last step. Each reading is stored, so nothing is read twice.
"""

import itertools
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from agent_self_improvement._util.concurrency import in_order
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.errors import AsiError, BudgetExhausted, InfrastructureError, StoreError
from agent_self_improvement.contracts.ids import InsightId, RunId
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.llm import Delta, JsonSchema, LlmClient, LlmReply, LlmRequest, Message
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.stored.insights import Insight, Reading
from agent_self_improvement.evals.judging import faults
from agent_self_improvement.insights.complaints import choose_to_describe
from agent_self_improvement.insights.conversations import Conversation
from agent_self_improvement.insights.frequency import Sightings
from agent_self_improvement.insights.learnable import place_traffic
from agent_self_improvement.insights.symptoms import are_alike
from agent_self_improvement.text.words import words

DESCRIBED_SHARE, MOST_DESCRIBED = 0.1, 40
"""Of the budget, for conversations with a symptom. As much again goes to those with none."""
GROUPING_CALLS = 2
MOST_FAULTS = 8
RECENT, SEARCHED_FOR_NEW_FAULTS = 50, 1000
TURNS_BETWEEN_SYMPTOMS = 3
"""Conversations with a symptom are few, so the estimate depends more on the others."""
MOST_UNREADABLE, FIRST_RETRIES = 3, 2
FEWEST_LIKED, FEWEST_CHECKED = 4, 20


@dataclass(frozen=True)
class Sample:
    """Which conversations are read. Its order owes nothing to their answers, so it is random within each stratum."""

    conversations: Sequence[Conversation]
    """Newest first."""
    watches_a_fix: bool

    def stratum_of(self, conversation: Conversation) -> Hashable:
        is_current = conversation.version == self.conversations[0].version
        return conversation in self._recent, is_current, bool(conversation.symptoms)

    def to_check(self, count: int) -> list[Conversation]:
        """The strata take turns, so that small ones, such as the newest, are well covered."""
        strata = defaultdict(list)
        for conversation in _shuffled(self.conversations):
            strata[self.stratum_of(conversation)].append(conversation)
        turns = {
            each: place * (TURNS_BETWEEN_SYMPTOMS if each.symptoms else 1)
            for members in strata.values()
            for place, each in enumerate(members[:count])
        }
        return sorted(turns, key=turns.__getitem__)[:count]

    def to_describe(self, *, with_symptoms: bool) -> list[Conversation]:
        """From the latest, where a new fault would be. A complaint in words tells the most."""
        alike = [each for each in self.conversations if bool(each.symptoms) == with_symptoms and not each.is_liked]
        return sorted(_shuffled(alike[:SEARCHED_FOR_NEW_FAULTS]), key=lambda each: not each.complaint)

    def sightings(self, insight_id: str, readings: dict[RunId, Reading]) -> Sightings:
        checked = {it: read.faults[insight_id] for it, read in self._read(readings) if insight_id in read.faults}
        return Sightings({each: run_id for each, run_id in checked.items() if run_id}, checked, self.stratum_of)

    def _read(self, readings: dict[RunId, Reading]) -> list[tuple[Conversation, Reading]]:
        return [(each, readings[each.id]) for each in self.conversations if each.id in readings]

    @cached_property
    def _recent(self) -> set[Conversation]:
        return {*self.conversations[:RECENT]} if self.watches_a_fix else set()


def _shuffled(conversations: Sequence[Conversation]) -> list[Conversation]:
    """Run ids are random or hashes, so their order is as good as a shuffle, and the same every day."""
    return sorted(conversations, key=lambda each: each.run_ids[0])


@dataclass
class Reader:
    """One pass. A model that cannot be reached, or whose replies cannot be read, ends it with a note."""

    store: Store
    settings: Settings
    llm: LlmClient
    backstory: str
    rubric: str
    sample: Sample
    job: Job
    _unreadable: int = field(default=0, init=False)

    async def read(self) -> None:
        calls = int(min(self.job.budget.calls_left, 10**6))
        described = min(max(int(calls * DESCRIBED_SHARE), 1), MOST_DESCRIBED)
        try:
            for with_symptoms in (True, False):
                await self._find_faults(described, with_symptoms=with_symptoms)
            await self._check(self.sample.to_check(max(calls - 2 * described - GROUPING_CALLS, 1)))
        except BudgetExhausted as error:
            self.job.progress.note(f"The model stopped reading. {error}")
        except StoreError:
            raise
        except AsiError as error:
            self.job.progress.note(
                f"The model could not read conversations, so faults that only it would see may be missing. {error}"
            )
        self._drop_redundant()

    async def _find_faults(self, count: int, *, with_symptoms: bool) -> None:
        """A fault's title reaches the writer, so only conversations that may be learned from are described."""
        candidates = self.sample.to_describe(with_symptoms=with_symptoms)
        if not candidates or len(self._faults()) >= MOST_FAULTS:
            return
        with self.store.write() as uow:
            place_traffic(uow, self.settings)
            chosen = choose_to_describe(uow, candidates, self.sample.to_describe(with_symptoms=False), count)
        readings = self._readings()
        unread = [each for each, complaint in chosen.items() if not _is_described(readings.get(each.id), complaint)]
        await self._for_each("Reading conversations", unread, lambda it, runs: self._describe(it, runs, chosen[it]))
        readings = self._readings()
        noted = [(each, readings[each.id]) for each in chosen if each.id in readings and readings[each.id].note]
        # One complaint can show a fault. A model that was asked to find one must find it twice.
        fewest = 1 if with_symptoms else 2
        if len(noted) >= fewest and not all(reading.is_grouped for _, reading in noted):
            await self._tolerating_a_bad_reply(self._group(noted, fewest))

    async def _describe(self, conversation: Conversation, runs: Sequence[Run], complaint: str) -> None:
        instructions = f"{runs[-1].brief.system if runs[-1].brief else ''}\n\n{self.backstory}"
        note = await faults.describe(runs, instructions, self.rubric, complaint, partial(self._ask, self._judge))
        fields = {"note": note, "knew_of_a_complaint": bool(complaint), "is_grouped": False}
        self._save(conversation.id, lambda reading: reading.model_copy(update=fields))

    async def _group(self, noted: Sequence[tuple[Conversation, Reading]], fewest: int) -> None:
        with self.store.read() as uow:
            known = [each.title for each in uow.insights.all() if each.kind == "fault" and each.title]
        ask = partial(self._ask, self.settings.proposer_model or self._judge)
        groups = await faults.group([reading.note or "" for _, reading in noted], known, ask)
        owners = tuple(sorted({digest(each.owner) for each, _ in noted if each.owner}))
        room = MOST_FAULTS - len(self._faults())
        with self.store.write() as uow:
            if not all(uow.readings.get(each.id) for each, _ in noted):
                return  # Someone has just been erased, and the titles may have their words.
            for title in [title for title, notes in groups.items() if len(notes) >= fewest][:room]:
                if not any(are_alike({*words(title)}, {*words(other)}) for other in known):
                    known.append(title)
                    fault = Insight(id=InsightId.of("fault", title), kind="fault", title=title, subject=title)
                    uow.insights.save(fault.model_copy(update={"owners": owners}))
            for _, reading in noted:
                uow.readings.save(reading.model_copy(update={"is_grouped": True}))

    async def _check(self, conversations: Sequence[Conversation]) -> None:
        known, readings = self._faults(), self._readings()

        def unchecked(conversation: Conversation) -> list[Insight]:
            done = readings[conversation.id].faults if conversation.id in readings else {}
            return [fault for fault in known if fault.id not in done]

        async def check(conversation: Conversation, runs: Sequence[Run]) -> None:
            asked = unchecked(conversation)
            shown = await faults.detect(runs, [each.subject for each in asked], partial(self._ask, self._judge))
            found = {fault.id: run and run.id for fault, run in zip(asked, shown, strict=True)}
            self._save(conversation.id, lambda old: old.model_copy(update={"faults": {**old.faults, **found}}))

        await self._for_each("Counting faults in a sample", [*filter(unchecked, conversations)], check)

    def _drop_redundant(self) -> None:
        """Drops a new fault that is an earlier one in other words, that is never seen, or that users do not mind."""
        readings, kept = self._readings(), list[Sightings]()
        with self.store.read() as uow:
            stored = [each for each in uow.insights.all() if each.kind == "fault"]
        for fault in stored:
            seen = self.sample.sightings(fault.id, readings)
            liked = [each in seen.shown for each in seen.checked or () if each.is_liked]
            is_harmless = len(liked) >= FEWEST_LIKED and 2 * sum(liked) > len(liked)
            is_a_twin = any(_are_twins(seen, other) for other in kept)
            is_absent = not seen.shown and len(seen.checked or ()) >= min(
                FEWEST_CHECKED, len(self.sample.conversations)
            )
            is_new = not (fault.run_ids or fault.proposal_ids or fault.status == "dismissed")
            if is_new and (is_harmless or is_a_twin or is_absent):
                with self.store.write() as uow:
                    uow.insights.remove(fault.id)
            else:
                kept.append(seen)

    async def _for_each(
        self,
        stage: str,
        conversations: Sequence[Conversation],
        work: Callable[[Conversation, Sequence[Run]], Awaitable[None]],
    ) -> None:
        async def one(conversation: Conversation) -> None:
            with self.store.read() as uow:
                runs = [*filter(None, map(uow.runs.get, conversation.run_ids[-faults.MOST_TURNS :]))]
            if runs:
                await self._tolerating_a_bad_reply(work(conversation, runs))
            self.job.progress.advance(self.job.spent)

        if conversations:
            self.job.progress.stage(stage, len(conversations))
            await one(conversations[0])  # Alone, so that a model that is not there fails once.
            async with in_order(one, conversations[1:], self.settings.limits.concurrency) as results:
                async for _ in results:
                    pass

    async def _tolerating_a_bad_reply(self, work: Awaitable[None]) -> None:
        try:
            await work
            self._unreadable = 0
        except InfrastructureError as error:
            self._unreadable += 1
            if error.code != "no_verdict" or self._unreadable >= MOST_UNREADABLE:
                raise
            self.job.announce(f"Some conversations were skipped. {error}", kind="unreadable")

    def _save(self, run_id: RunId, change: Callable[[Reading], Reading]) -> None:
        with self.store.write() as uow:
            if uow.runs.state(run_id):  # It may have been erased while the model read it.
                uow.readings.save(change(uow.readings.get(run_id) or Reading(run_id=run_id)))

    def _faults(self) -> list[Insight]:
        with self.store.read() as uow:
            return [each for each in uow.insights.all() if each.kind == "fault" and each.status != "dismissed"]

    def _readings(self) -> dict[RunId, Reading]:
        with self.store.read() as uow:
            return {reading.run_id: reading for reading in uow.readings.all()}

    @property
    def _judge(self) -> str:
        return self.settings.judge_model or self.settings.model

    async def _ask(self, model: str, messages: Sequence[Message], schema: JsonSchema) -> LlmReply:
        retries = itertools.count(1)

        def give_up_early(delta: Delta) -> None:
            """The free signals are ready, so nobody should wait a minute for a model that has yet to answer."""
            if delta.restart and not self.job.spent.calls and next(retries) > FIRST_RETRIES:
                raise InfrastructureError(f"{model} is not answering. `asi doctor` says why.")

        options: dict[str, Any] = {"output_schema": schema, "on_text": give_up_early, "is_watched": False}
        return await self.llm.complete(LlmRequest(model, tuple(messages), "insights", self.job.budget, **options))


def _is_described(reading: Reading | None, complaint: str) -> bool:
    return reading is not None and reading.note is not None and (reading.knew_of_a_complaint or not complaint)


def _are_twins(one: Sightings, other: Sightings) -> bool:
    both = {*(one.checked or ())} & {*(other.checked or ())}
    return are_alike(both & {*one.shown}, both & {*other.shown})
