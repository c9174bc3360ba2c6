"""All that the store holds of one user, gathered before any of it is deleted."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from agent_self_improvement.cases.split import every_case
from agent_self_improvement.consolidation.procedures import REASON, cues_in
from agent_self_improvement.contracts.artifacts import ExampleSet, ToolGrant
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.runs import Run, owner_of, session_of
from agent_self_improvement.contracts.stored.memory import SHARED, Fact, scope_of
from agent_self_improvement.ops.erasure.changes import Changes, Cleaner
from agent_self_improvement.ops.erasure.wording import Wording, line_key, phrase, vocabulary
from agent_self_improvement.text.formatting import as_text
from agent_self_improvement.versions.diff import describe

OTHERS_RUNS_READ = 5000


@dataclass(frozen=True)
class Footprint:
    user: str
    runs: Sequence[Run]
    """The user's root runs."""
    cases: Sequence[Case]
    facts: Sequence[Fact]
    """The user's own facts, and the shared facts derived from them."""
    changes: Changes
    drafted_rubric: bool
    in_shared_text: Wording
    """The words to erase from text that is not theirs: prompts, the rubric, and answers to other users."""
    in_reports: Wording
    """The words to erase from a file that quotes the store."""

    @property
    def cleaner(self) -> Cleaner:
        cases = {case.id for case in self.cases}
        return Cleaner(self.in_shared_text, cases, self.changes.habits, self.changes.templates)


def footprint_of(uow: UnitOfWork, user: str, rubric: str) -> Footprint:
    runs = [run for run_id in uow.runs.roots_of_user(user) if (run := uow.runs.get(run_id))]
    cases, facts = uow.cases.of_user(user), uow.memory.of_user(user)
    # A case may not name its user: a late span or a fuller export can tell whose a run is after its case was made.
    ids, named = {run.id for run in runs}, {case.id for case in cases}
    cases += [case for case in every_case(uow) if case.label and case.label.run_id in ids and case.id not in named]
    if session := session_of(user):
        facts += uow.memory.in_scope(scope_of(None, session))
    said = [
        session or user,
        *_said_in(uow, runs),
        *(text for case in cases for text in _texts_of(case)),
        *map(_text_of, facts),
    ]
    theirs, others = vocabulary(said), list(_said_by_others(uow, user, cases))
    own = theirs - vocabulary(others)
    facts += [fact for fact in uow.memory.ever_shared("procedure") if _is_drawn_from(fact, user, theirs)]

    changes = Changes.drawn_from(uow, user, theirs, own)
    draft = uow.state.get().rubric_draft
    criteria = draft.criteria if draft and digest(user) in draft.users else ()
    shown = {ref.id for part in changes.every_part if isinstance(part, ExampleSet) for ref in part.cases}
    shared = (fact for fact in facts if fact.scope == SHARED and fact.source != "operator")
    written = [*changes.texts, *criteria, *map(_text_of, shared)]
    examples = [text for case in cases if case.id in shown for text in _texts_of(case)]
    # A draft that the store has no record of may have come from anyone.
    is_unrecorded = not draft and bool(uow.audit.after(0, ["rubric.drafted"]))
    unrecorded = [line for line in rubric.splitlines() if is_unrecorded and line_key(line) != line.strip()]
    spread = own & vocabulary([*written, *examples, *unrecorded]) | _looked_up(uow, user, own, changes)

    answers = [*(run.output for run in runs), *_answers_to(uow, cases)]
    passages = {*map(phrase, [*said, *answers, *written])}
    common = {*map(phrase, others), *((word,) for word in vocabulary(others))}
    lines = {**changes.lines, **dict.fromkeys(map(line_key, criteria), "")}
    return Footprint(
        user=user,
        runs=runs,
        cases=cases,
        facts=[*{fact.id: fact for fact in facts}.values()],
        changes=changes,
        drafted_rubric=bool(criteria),
        in_shared_text=Wording({*map(phrase, said)}, spread, spread, (), lines),
        in_reports=Wording(passages, own, spread, {each for each in passages - common if vocabulary(each)}, lines),
    )


def _looked_up(uow: UnitOfWork, user: str, own: set[str], changes: Changes) -> set[str]:
    """The user's words in the tool results that examples show. Those that others get too are the tool's own."""
    workings = (it for part in changes.every_part if isinstance(part, ExampleSet) for it in part.workings.values())
    turns = (turn for working in workings if not isinstance(working, str) for turn in working)
    if found := own & vocabulary(turn.text for turn in turns if turn.role == "tool"):
        others = [run.id for run in uow.runs.latest(OTHERS_RUNS_READ) if owner_of(run) != user and not run.parent]
        found -= vocabulary(use.result for run in uow.runs.as_turns(others) for use in run.trajectory.tool_uses)
    return found


def _is_drawn_from(procedure: Fact, user: str, their_words: set[str]) -> bool:
    if procedure.drawn_from is None:
        return procedure.source == "agent" and bool(vocabulary(cues_in(procedure.value)) & their_words)
    return digest(user) in procedure.drawn_from


def _said_in(uow: UnitOfWork, runs: Iterable[Run]) -> Iterator[str]:
    """Yields the user's text in these runs, with the tool results, which are as likely to be about them."""
    for run in runs:
        yield from (run.input, *map(as_text, run.variables.values()), *(turn.text for turn in run.history))
        yield from (use.result for use in run.trajectory.tool_uses if use.outcome == "ran")
        for given in uow.runs.feedback(run.id):
            yield from filter(None, (given.correction, given.expected, given.comment))


def _said_by_others(uow: UnitOfWork, user: str, their_cases: Sequence[Case]) -> Iterator[str]:
    """Yields the text that other people wrote. Model output is left out, since it may repeat the user."""
    yield from map(describe, uow.versions.artifacts(uow.versions.all()[0].id).values())
    asked_for = (part for proposal in uow.proposals.all() for part in proposal.change.changes.values())
    yield from (part.name for part in asked_for if isinstance(part, ToolGrant))
    for run in uow.runs.latest(OTHERS_RUNS_READ):
        if owner_of(run) != user and not run.parent:
            yield from (run.input, *map(as_text, run.variables.values()))
    theirs = {case.id for case in their_cases}
    for case in every_case(uow):
        if case.id not in theirs:
            yield from (case.asked, "" if case.is_open else case.wanted)
    yield from (_text_of(it) for it in uow.memory.in_scope(SHARED) if it.source == "operator" and it.heard_from != user)


def _answers_to(uow: UnitOfWork, cases: Sequence[Case]) -> Iterator[str]:
    yield from (case.reception.answer for case in cases if case.reception)
    for result in uow.results.of_cases([case.id for case in cases]):
        yield from (result.answer, result.reason)


def _texts_of(case: Case) -> list[str]:
    turns = (turn.text for turn in case.history)
    comment = case.reception.comment if case.reception else ""
    return [case.asked, "" if case.is_open else case.wanted, comment, *turns, *map(as_text, case.variables.values())]


def _text_of(fact: Fact) -> str:
    """Returns the fact's text. For a procedure that is only its cue words, as the rest are tool names."""
    return " ".join(cues_in(fact.value)) if fact.reason.startswith(REASON) else f"{fact.key}: {fact.value}"
