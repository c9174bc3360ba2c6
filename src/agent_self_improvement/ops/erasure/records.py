"""Deletes a user from one store. The audit log holds only ids, so it stays whole."""

from agent_self_improvement.cases.split import every_case
from agent_self_improvement.consolidation.lessons import reflections_on
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.events import ERASED
from agent_self_improvement.contracts.proposals import OPERATOR
from agent_self_improvement.contracts.records import Record, reworded
from agent_self_improvement.contracts.stored.memory import SHARED
from agent_self_improvement.insights.forgetting import forget_user
from agent_self_improvement.ops.erasure.footprint import Footprint
from agent_self_improvement.ops.erasure.wording import Wording
from agent_self_improvement.storage import audit

FROM_THE_AGENT = ("answer", "text", "result")
"""The fields of a case from traffic that may repeat what its run's prompt held."""


class Erased(Record):
    runs: int
    feedback: int
    facts: int
    cases: int
    plans: int
    proposals: int
    versions_to_check: tuple[int, ...]
    """Versions that came from a change filed during this user's runs. The user's words were removed from them."""
    files: tuple[str, ...] = ()
    """The files that were rewritten or deleted."""


def erase_records(uow: UnitOfWork, found: Footprint) -> Erased:
    user, changes = found.user, found.changes
    adopted = changes.versions_that_adopted(uow)
    changes.erase(uow, found.cleaner)
    uow.ratings.erase_user(user)
    uow.memory.delete(found.facts)
    for case in found.cases:
        uow.cases.remove(case.id)  # That withdraws it from every set of examples.
    proposals = len(changes.asked) + len(changes.taught)
    if any(fact.scope == SHARED for fact in found.facts) or proposals or found.cases or found.drafted_rubric:
        uow.results.forget_all()  # An evaluation may have quoted them.
    _erase_jobs(uow, found.in_reports)
    uow.runs.delete_families(reflections_on(uow, user))
    uow.spans.drop_unlinked()
    erased = Erased(
        feedback=uow.runs.erase_feedback(user),
        runs=uow.runs.delete_families([run.id for run in found.runs]),
        facts=len(found.facts),
        cases=len(found.cases),
        plans=sum(each.remove_where("user", user) for each in (uow.epics, uow.tasks, uow.drafts)),
        proposals=proposals,
        versions_to_check=adopted,
    )
    forget_user(uow, user)
    if found.in_shared_text.alone:
        _erase_repetitions(uow, found.in_shared_text)
    state = uow.state.get()
    uow.state.update(memory_epoch=state.memory_epoch + 1, case_revision=state.case_revision + 1)
    if found.drafted_rubric and state.rubric_draft:
        uow.state.update(rubric_draft=state.rubric_draft.model_copy(update={"criteria": (), "users": ()}))
    counts = erased.model_dump(mode="json", exclude={"files"})
    audit.record(uow, OPERATOR, "user.erased", audit.tombstone(uow, user), **counts)
    return erased


def _erase_jobs(uow: UnitOfWork, wording: Wording) -> None:
    """A stored job's edit, notes, candidates and result can quote any case. So every job stops, and loses those."""
    for job in uow.jobs.all():
        cleared: dict[str, object] = {"notes": (), "candidates": (), "result": None, "refusal": None}
        texts = "backstory", "workflow", "files", "settings", "rationale"
        cleared["request"] = reworded(job.request, lambda _: ERASED, texts)
        if job.status == "running":
            cleared |= {"status": "failed", "error": "The job stopped, as an end user was erased. Start it again."}
        uow.jobs.save(reworded(job, wording.removed_from, ("error",)).model_copy(update=cleared))
    for cycle in (each for each in uow.cycles.all() if each.error):
        uow.cycles.save(reworded(cycle, wording.removed_from, ("error",)))
    for version, scoring in uow.results.scorings().items():
        if (cleaned := reworded(scoring, wording.removed_from, ("cause",))) != scoring:
            uow.results.save_scoring(cleaned, uow.results.scores(version))


def _erase_repetitions(uow: UnitOfWork, wording: Wording) -> None:
    """Erases the user's words from answers to other users, whose prompts may have held them."""
    uow.runs.reword(wording.removed_from)
    for case in (case for case in every_case(uow) if case.label):
        fields = (*FROM_THE_AGENT, "expected") if case.is_open else FROM_THE_AGENT
        if (cleaned := reworded(case, wording.removed_from, fields)) != case:
            uow.cases.replace(cleaned)
    uow.memory.delete([fact for fact in uow.memory.by_the_agent() if wording.is_in(f"{fact.key} {fact.value}")])
