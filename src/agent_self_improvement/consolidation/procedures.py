"""Finds the tool sequences that keep going well, and remembers them as procedures. No model is asked."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.settings import ReflectionSettings
from agent_self_improvement.contracts.stored.memory import NEVER, Entry, Fact, scope_of, slot_of
from agent_self_improvement.contracts.tools import RunContext, tool
from agent_self_improvement.memory.facts import in_days
from agent_self_improvement.memory.policy import MemoryPolicy
from agent_self_improvement.memory.revisions import revising
from agent_self_improvement.text.personal import REDACTED, without_personal_details
from agent_self_improvement.text.terms import terms_of
from agent_self_improvement.text.words import words
from agent_self_improvement.traces.episodes import Episode, EpisodeFilter

Tools = tuple[str, ...]

MAX_SEQUENCE_CALLS = 8
MIN_USERS = 3
"""Fewer users could plant a shared procedure, or be identified by its words."""
MAX_CUES, CUE_CHARACTERS = 6, 1000
REASON = "Reflection found that it went well in"
_CUES = re.compile(r"[Ff]or\s+requests\s+that\s+mention\s+(.+?)(?=, it has worked to call |\.)", re.DOTALL)


@dataclass(frozen=True)
class Pattern:
    tools: Tools
    episodes: Sequence[Episode]
    """Every episode that contains the sequence, successful or not."""

    @property
    def successes(self) -> list[Episode]:
        return [episode for episode in self.episodes if episode.went_well]

    def is_reliable(self, minimum: int, share: float) -> bool:
        return len(self.successes) >= max(minimum, share * len(self.episodes))

    @property
    def users(self) -> set[str]:
        return {episode.run.user for episode in self.successes if episode.run.user}

    @property
    def cues(self) -> list[str]:
        """The words that most of its requests share. With several users, each word must come from enough of them."""
        inputs, speakers = dict[str, set[str]](), defaultdict(set)
        for run in (episode.run for episode in self.successes):
            text = without_personal_details(run.input[:CUE_CHARACTERS]).replace(REDACTED, " ")
            inputs[text] = {word for word in words(text) if word.isalpha() and terms_of(word)}
            for word in inputs[text]:
                speakers[word].add(run.user)
        minimum = min(MIN_USERS, len({episode.run.user for episode in self.successes}))
        counts = Counter(word for said in inputs.values() for word in said if len(speakers[word]) >= minimum)
        return sorted(word for word, count in counts.items() if count > max(1, len(inputs) / 2))[:MAX_CUES]


def cues_in(text: str) -> list[str]:
    """The cue words in a procedure, or in a habit's description."""
    return words(found[1]) if (found := _CUES.search(text)) else []


def without_cues(description: str) -> str:
    return _CUES.sub("where it fits", description, count=1)


def patterns_in(episodes: Sequence[Episode]) -> list[Pattern]:
    """Every sequence of two or more calls."""
    held = defaultdict(list)
    for episode in episodes:
        tools, lengths = episode.tools, range(2, MAX_SEQUENCE_CALLS + 1)
        for sequence in {tools[at : at + length] for length in lengths for at in range(len(tools) - length + 1)}:
            held[sequence].append(episode)
    return [Pattern(tools, held[tools]) for tools in sorted(held)]


def procedures_among(patterns: Collection[Pattern], settings: ReflectionSettings) -> dict[Tools, Pattern]:
    """The reliable patterns, except those that succeed only as part of one longer pattern."""
    reliable = [each for each in patterns if each.is_reliable(settings.procedure_runs, settings.reliability)]
    parts = {(part, len(each.successes)) for each in reliable for part in (each.tools[1:], each.tools[:-1])}
    return {each.tools: each for each in reliable if (each.tools, len(each.successes)) not in parts}


def composition(tools: Tools, known: Collection[Tools]) -> list[Tools]:
    """The shorter procedures that make this one up when they follow one another, if any do."""
    for cut in range(len(tools) - 2, 1, -1):
        head, tail = tools[:cut], tools[cut:]
        if head in known and (rest := [tail] if tail in known else composition(tail, known)):
            return [head, *rest]
    return []


@dataclass(frozen=True)
class Procedures:
    _store: Store
    _policy: MemoryPolicy
    _episode_filter: EpisodeFilter
    _settings: ReflectionSettings

    @tool(idempotent=True)
    def learn_procedures(self, context: RunContext) -> list[str]:
        """Remember the tool sequences that keep going well, and retire those that no longer do."""
        with self._store.read() as uow:
            episodes = self._episode_filter.recent(uow)
        by_user = defaultdict(list)
        for episode in episodes:
            by_user[episode.run.user].append(episode)
        by_user[None] = episodes
        blueprint = context.host.blueprint
        return [outcome for user, theirs in by_user.items() for outcome in self._learn(user, theirs, blueprint)]

    def _learn(self, user: str | None, episodes: Sequence[Episode], blueprint: Blueprint) -> Iterator[str]:
        patterns = [each if user else _shareable(each) for each in patterns_in(episodes)]
        found = procedures_among(patterns, self._settings)
        yield from self._retire_unreliable(user, patterns)
        for pattern in found.values():
            if blueprint.tools.keys() >= {*pattern.tools}:
                with suppress(InputError):
                    yield from self._remember(user, pattern, composition(pattern.tools, found))

    def _remember(self, user: str | None, pattern: Pattern, parts: Sequence[Tools]) -> Iterator[str]:
        successes, cues = pattern.successes, pattern.cues
        occasion = f"For requests that mention {', '.join(cues)}" if cues else "Where it fits"
        made_of = f" That is {' followed by '.join(f'[{_key(part)}]' for part in parts)}." if parts else ""
        entry = Entry(
            kind="procedure",
            key=_key(pattern.tools),
            value=f"{occasion}, it has worked to call {', then '.join(pattern.tools)}.{made_of}",
            user=user,
            source="agent",
            reason=f"{REASON} {len(successes)} of {len(pattern.episodes)} runs.",
            confidence=len(successes) / (len(pattern.episodes) + 1),
            expires_at=in_days(self._policy.settings.days),
            run_id=successes[-1].run.id,
            heard_from=user,
            drawn_from=tuple(sorted(map(digest, pattern.users))),
        )
        with self._store.read() as uow:
            if not _should_write(entry, uow.memory.last_in_slot(entry.scope, entry.slot)):
                return
        vetted, needs_review = self._policy.vet(entry), user is None and not all(e.is_operators for e in successes)
        with self._store.write() as uow:
            if len(uow.runs.states([each.run.id for each in successes])) < len(successes):
                return  # One of its users has just been erased.
            written = self._policy.write(uow, vetted, hold=needs_review and self._policy.settings.review_shared)
        yield written.outcome

    def _retire_unreliable(self, user: str | None, patterns: Collection[Pattern]) -> list[str]:
        minimum, share = self._settings.procedure_runs, self._settings.reliability
        failing = [each for each in patterns if len(each.episodes) >= minimum and not each.is_reliable(0, share)]
        if not failing:
            return []
        with self._store.write() as uow, revising(uow, "agent", "retired") as revision:
            for fact in filter(None, (_learned(uow, user, each.tools) for each in failing)):
                revision.retire(fact, "expired")
        return ["retired"] * len(revision.retired)


def _shareable(pattern: Pattern) -> Pattern:
    """One or two end users can neither plant a shared procedure nor have one retired."""
    if len(pattern.users) >= MIN_USERS:
        return pattern
    return Pattern(pattern.tools, [episode for episode in pattern.episodes if episode.run.user is None])


def _key(tools: Tools) -> str:
    return " > ".join(tools)


def _learned(uow: UnitOfWork, user: str | None, tools: Tools) -> Fact | None:
    fact = uow.memory.in_slot(scope_of(user), slot_of("procedure", _key(tools)))
    return fact if fact and fact.reason.startswith(REASON) else None


def _should_write(entry: Entry, last: Fact | None) -> bool:
    """Never overwrites a fact that a person wrote, rejected or has yet to review."""
    if last is None:
        return True
    if last.ending in ("forgotten", "reverted") or last.is_held or last.source == "operator":
        return False
    return last.retired != NEVER or last.has_expired or last.value != entry.value
