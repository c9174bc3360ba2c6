"""Retrieves the facts relevant to a text, by keywords and by embeddings."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from agent_self_improvement.cases import split
from agent_self_improvement.contracts.cases import CaseContent
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.ids import FactId
from agent_self_improvement.contracts.images import described_input
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.contracts.records import digest, now
from agent_self_improvement.contracts.runs import Task
from agent_self_improvement.contracts.settings import MemorySettings
from agent_self_improvement.contracts.stored.memory import SHARED, Fact, FactKind, scopes_seen_by, slot_of
from agent_self_improvement.memory import importance
from agent_self_improvement.memory.subjects import may_apply
from agent_self_improvement.memory.vectors import Vectors
from agent_self_improvement.text.formatting import as_text, well_formed
from agent_self_improvement.text.terms import terms_of

CANDIDATES = 50
LEAST_COSINE = 0.3
RANK_DAMPING = 10
QUERY_CHARACTERS = 10_000


@dataclass(frozen=True)
class MemoryScope:
    """Whose memory is searched, and as of when."""

    user: str | None = None
    session: str | None = None
    revision: int | None = None
    """The memory revision to read. None means the latest."""
    blind_to: str | None = None
    """In an evaluation, the origin of the case under test. Facts from that origin are hidden."""

    @property
    def scopes(self) -> list[str]:
        """The scopes to search. An evaluation sees only shared memory."""
        return [SHARED] if self.blind_to else scopes_seen_by(self.user, self.session)


def origin_of(case: CaseContent) -> str:
    """Returns a key for the case's input. It ignores earlier turns, as a correction quotes only the last."""
    return split.keys_of(CaseContent(input=described_input(case)))[0]


def answer_key(task: Task) -> str:
    """Returns the key of a remembered answer. It covers the input, its images, the variables and the system message."""
    variables = [as_text(dict(sorted(task.variables.items())))] if task.variables else []
    context = [digest(task.brief.context)[:16]] if task.brief and task.brief.context else []
    return "\n".join([described_input(task), *variables, *context])


def _is_in_latin_script(text: str) -> bool:
    """Whether the text is worth embedding. The model is English, and rates all texts in other scripts as similar."""
    letters = [char for char in text if char.isalpha()]
    return 2 * sum(unicodedata.name(char, "").startswith("LATIN") for char in letters) >= len(letters)


@dataclass(frozen=True)
class Recall:
    store: Store
    settings: MemorySettings
    vectors: Vectors

    def search(self, query: str, memory_scope: MemoryScope, limit: int) -> list[Fact]:
        """Returns matching facts, best first, by reciprocal rank fusion of the two rankings."""
        scores: Counter[FactId] = Counter()
        for ranking in self.rankings(query, memory_scope, max(limit, CANDIDATES)):
            scores.update({fact_id: 1 / (RANK_DAMPING + rank) for rank, fact_id in enumerate(ranking)})
        with self.store.read() as uow:
            found = uow.memory.by_ids(scores)
        ranked = (found[fact_id] for fact_id, _ in scores.most_common() if fact_id in found)
        blind_to = memory_scope.blind_to
        return [fact for fact in ranked if not fact.has_expired and not (blind_to and fact.origin == blind_to)][:limit]

    def rankings(self, query: str, memory_scope: MemoryScope, limit: int) -> tuple[list[FactId], list[FactId]]:
        """Returns two rankings: by embedding similarity, and by keywords."""
        query = well_formed(query[:QUERY_CHARACTERS])
        with self.store.read() as uow:
            revision = uow.state.get().memory_revision if memory_scope.revision is None else memory_scope.revision
            # With nothing to search, the embedding model is not even loaded.
            scopes = [each for each in memory_scope.scopes if uow.memory.holds_any(each)]
            vector = self.vectors.embed(query) if scopes and _is_in_latin_script(query) else None
            near = self.vectors.nearest(uow, vector, scopes, revision, limit, LEAST_COSINE) if vector else []
            return near, uow.memory.matching(terms_of(query), scopes, revision, limit)

    def exactly(self, kind: FactKind, key: str, memory_scope: MemoryScope) -> Fact | None:
        """Returns the fact with this exact key, from the narrowest scope that has one."""
        with self.store.read() as uow:
            found = (uow.memory.in_slot(scope, slot_of(kind, key)) for scope in memory_scope.scopes)
            return next((fact for fact in found if fact and not fact.has_expired), None)

    def for_prompt(self, text: str, run: Task, history: Sequence[Message], memory_scope: MemoryScope) -> list[Fact]:
        """Returns the facts for a prompt, best first.

        Spare room goes to the user's own facts, because a preference rarely matches the input's words.
        """
        limit = self.settings.facts_a_prompt
        found = self.search(text, memory_scope, limit) if limit else []
        facts = [fact for fact in found if may_apply(fact, text, history)]
        if memory_scope.blind_to:
            return facts
        with self.store.read() as uow:
            scopes = (scope for scope in memory_scope.scopes if scope != SHARED)
            own = [fact for scope in scopes for fact in uow.memory.in_scope(scope) if fact.kind == "fact"]
        spare = sorted((fact for fact in own if fact not in facts and not fact.has_expired), key=importance.of)
        is_whole_question = text == run.input and not history
        answer = self.exactly("answer", answer_key(run), memory_scope) if is_whole_question else None
        return [*filter(None, [answer]), *[*facts, *reversed(spare)][:limit]]

    def note_use(self, facts: Sequence[Fact], occasion: str) -> None:
        session = digest(occasion)[:12]
        fresh = [fact.id for fact in facts if fact.last_session != session]

        def count(uow: UnitOfWork) -> None:
            for fact in uow.memory.by_ids(fresh).values():
                counters = {"sessions": fact.sessions + 1, "last_session": session, "used_at": now()}
                uow.memory.note_use(fact.model_copy(update=counters))

        if fresh:
            self.store.start_write(count, fresh).result()
