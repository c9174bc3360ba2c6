"""Upgrades the facts and cases of an earlier release to the current rules on who owns them."""

from agent_self_improvement.cases.run_cases import content_of
from agent_self_improvement.cases.split import every_case
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.runs import is_the_operators, owner_of
from agent_self_improvement.contracts.stored.memory import NEVER, SHARED, Fact, private_to
from agent_self_improvement.contracts.stored.state import CONTENT_FORMAT
from agent_self_improvement.memory.corrections import subject_in


def upgrade(store: Store) -> None:
    with store.read() as uow:
        if uow.state.get().content_format >= CONTENT_FORMAT:
            return
    with store.write() as uow:
        if (state := uow.state.get()).content_format >= CONTENT_FORMAT:
            return  # Another process did it meanwhile.
        uow.memory.rebuild(lambda fact: _with_its_owner(uow, fact))
        for case in every_case(uow):
            run = uow.runs.get(case.label.run_id) if case.label and case.label.user is None else None
            if case.label and run and not is_the_operators(run):
                label = case.label.model_copy(update={"is_anonymous": True})
                uow.cases.replace(case.model_copy(update={"label": label}))
        uow.state.update(content_format=CONTENT_FORMAT, memory_epoch=state.memory_epoch + 1)


def _with_its_owner(uow: UnitOfWork, fact: Fact) -> Fact:
    run = uow.runs.get(fact.run_id) if fact.run_id and (fact.scope == SHARED or fact.kind == "correction") else None
    if run and fact.kind == "correction":
        fact = fact.model_copy(update={"subject": subject_in(run, content_of(uow, run, anonymous=False))})
    if fact.scope != SHARED or fact.added == NEVER:
        return fact
    is_a_lesson = fact.kind in ("correction", "answer", "teaching")
    if is_a_lesson and fact.heard_from:
        return fact.model_copy(update={"user": fact.heard_from})
    # What the agent heard from a named user was approved before it was shared. What it heard in a session was not.
    if run and run.user is None and not is_the_operators(run) and (is_a_lesson or not _was_approved(uow, fact)):
        return fact.model_copy(update={**private_to(None, run.session or run.id), "heard_from": owner_of(run)})
    return fact


def _was_approved(uow: UnitOfWork, fact: Fact) -> bool:
    return any(other.added == NEVER for other in uow.memory.touched_by(fact.added))
