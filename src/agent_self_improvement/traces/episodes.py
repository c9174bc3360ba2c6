"""A run, with the feedback on it, is an episode. This says which may be learned from, and finds them by their words."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property

from agent_self_improvement.cases import split
from agent_self_improvement.cases.visibility import own_feedback
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.images import described_input
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import Feedback, Run, is_the_operators, owner_of
from agent_self_improvement.contracts.tools import RunContext
from agent_self_improvement.contracts.trajectory import ToolUse
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.text.terms import terms_of

RUNS_SEARCHED, TURNS_CHECKED = 1000, 100
SEARCHED_CHARACTERS, QUOTED_CHARACTERS = 10_000, 400
MOST_RECALLED = 5
MIDDLING_RATING = 0.5


def went_well(run: Run, feedback: Sequence[Feedback]) -> bool:
    """The run completed, and nobody found fault with it. Only each person's latest rating counts."""
    ratings = {each.user: each.mark for each in feedback if each.mark is not None}
    was_corrected = any(each.corrects(run) for each in feedback)
    return run.status == "completed" and not was_corrected and all(each > MIDDLING_RATING for each in ratings.values())


@dataclass(frozen=True)
class Episode:
    run: Run
    feedback: Sequence[Feedback]
    actions: Sequence[ToolUse]
    """The tool calls that ran. Calls to built-in tools are left out, as they only repeat what the agent knows."""

    @cached_property
    def tools(self) -> tuple[str, ...]:
        return tuple(action.call.name for action in self.actions)

    @cached_property
    def went_well(self) -> bool:
        return went_well(self.run, self.feedback)

    @property
    def is_operators(self) -> bool:
        return is_the_operators(self.run)


class Recollection(Record):
    run_id: RunId
    at: datetime
    input: str
    output: str | None
    went_well: bool
    corrections: tuple[str, ...]


def open_runs(uow: UnitOfWork, runs: Sequence[Run]) -> list[Run]:
    """The runs that may be learned from: completed or failed, top-level, and not touching a held-out case."""

    def is_held_out(run: Run) -> bool:
        return bool(split.heldout_cases_like(described_input(run), uow.cases))

    @cache
    def is_hidden(session: str, user: str | None) -> bool:
        return any(map(is_held_out, uow.runs.conversation(session, user, TURNS_CHECKED)))

    ended = (run for run in runs if run.status in ("completed", "failed") and not (run.root or run.is_reflection))
    return [run for run in ended if not is_held_out(run) and not (run.session and is_hidden(run.session, run.user))]


@dataclass(frozen=True)
class Episodes:
    _store: Store

    def search(self, query: str, *, user: str | None = None, limit: int = 10) -> Sequence[Recollection]:
        """Searches past runs by keyword, best match first.

        Args:
            query: The words to look for.
            user: Search this end user's runs. The default is runs with no user.
            limit: The most to return.
        """
        with self._store.read() as uow:
            found = _matching(uow, query, uow.runs.of_user(user, RUNS_SEARCHED))
            return [_recollection(uow, run) for run in found[: max(limit, 0)]]

    def recall(self, query: str, context: RunContext) -> Sequence[Recollection]:
        """The agent's own search of its user's past runs. It finds nothing during an evaluation."""
        with self._store.read() as uow:
            runs = [] if context.in_experiment else uow.runs.of_user(context.user, RUNS_SEARCHED)
            own = [run for run in runs if owner_of(run) == owner_of(context)]
            found = filter(None, (uow.runs.get(run.id) for run in _matching(uow, query, own)[:MOST_RECALLED]))
            # An answer can repeat an outside tool's words, which must not reach a run that still counts as trusted.
            is_tainted = context.host.has_heard_outsiders
            return [_recollection(uow, run, with_output=is_tainted or not run.calls) for run in found]


@dataclass(frozen=True)
class EpisodeFilter:
    """What reflection may learn from. A run that met an outage says nothing of the agent, so it is left out."""

    window: int
    own_tools: Collection[str]

    def recent(self, uow: UnitOfWork) -> list[Episode]:
        """The oldest first."""
        return self._episodes(uow, uow.runs.latest(self.window)[::-1])

    def one(self, uow: UnitOfWork, run_id: str) -> Episode | None:
        run = uow.runs.get(run_id)
        return next(iter(self._episodes(uow, [run] if run else [])), None)

    def _episodes(self, uow: UnitOfWork, runs: Sequence[Run]) -> list[Episode]:
        episodes = []
        for run in filter(None, (uow.runs.get(run.id) for run in open_runs(uow, runs))):
            uses = run.trajectory.tool_uses
            if not any(use.outcome == "outage" for use in uses):
                actions = [use for use in uses if use.outcome == "ran" and use.call.name not in self.own_tools]
                episodes.append(Episode(run, own_feedback(uow, run), actions))
        return episodes


def _matching(uow: UnitOfWork, query: str, runs: Sequence[Run]) -> list[Run]:
    """Rare words weigh more. Hidden runs are dropped first, so that they cannot sway the order."""
    wanted = terms_of(query[:SEARCHED_CHARACTERS])
    texts = {run.id: f"{run.input[:SEARCHED_CHARACTERS]} {run.output[:SEARCHED_CHARACTERS]}" for run in runs}
    shared = {run_id: wanted & terms_of(text) for run_id, text in texts.items()}
    found = open_runs(uow, [run for run in runs if shared[run.id]])
    spread = Counter(term for run in found for term in shared[run.id])
    return sorted(found, key=lambda run: -math.fsum(math.log(1 + len(found) / spread[term]) for term in shared[run.id]))


def _recollection(uow: UnitOfWork, run: Run, *, with_output: bool = True) -> Recollection:
    feedback = own_feedback(uow, run)
    return Recollection(
        run_id=run.id,
        at=run.started_at,
        input=shorten(run.input, QUOTED_CHARACTERS),
        output=shorten(run.output, QUOTED_CHARACTERS) if with_output else None,
        went_well=went_well(run, feedback),
        corrections=tuple(shorten(each.correction, QUOTED_CHARACTERS) for each in feedback if each.correction),
    )
