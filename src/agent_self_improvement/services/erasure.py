"""Erases one end user: their text, and what was drawn from it. The audit log holds only ids, so it stays whole."""

from collections.abc import Collection
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import ChangeSet
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.improvement import OPERATOR, Proposal, Ruling
from agent_self_improvement.contracts.memory import SHARED
from agent_self_improvement.contracts.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.records import Record, digest
from agent_self_improvement.core import audit, questions

ERASED = "(erased)"


class Erased(Record):
    runs: int
    feedback: int
    facts: int
    cases: int
    plans: int
    proposals: int
    versions_to_check: tuple[int, ...]
    """They hold changes that the agent proposed in this user's runs, and that were approved. Those are not erased."""


@dataclass(frozen=True)
class Erasure:
    _store: Store

    def erase(self, user: str) -> Erased:
        """There is no way back. Doing it again is harmless, and finishes the job if it was cut off."""
        if not user.strip():
            raise InputError("The user's name is empty. Give --user NAME.")
        with self._store.write() as uow:
            proposals = [_erase_proposal(uow, each) for each in uow.proposals.all() if each.heard_from == user]
            uow.ratings.erase_user(user)
            facts = uow.memory.erase_user(user)
            for case in (cases := uow.cases.of_user(user)):
                uow.cases.remove(case.id)  # That withdraws it from every set of examples, and any rule drawn from it.
            if any(fact.scope == SHARED for fact in facts) or proposals or cases:
                uow.results.forget_all()  # An evaluation may have quoted them.
            roots: Collection[RunId] = uow.runs.roots_of_user(user)
            erased = Erased(
                feedback=uow.runs.erase_feedback(user),
                runs=uow.runs.delete_families(roots),
                facts=len(facts),
                cases=len(cases),
                plans=uow.work.erase_user(user),
                proposals=len(proposals),
                versions_to_check=tuple(
                    sorted({number for each in proposals for number in uow.versions.retitle(each.id, ERASED)})
                ),
            )
            state = uow.state.get()
            uow.state.update(memory_epoch=state.memory_epoch + 1, case_revision=state.case_revision + 1)
            tombstone = digest(state.id, user)[:16]
            audit.record(uow, OPERATOR, "user.erased", tombstone, **erased.model_dump(mode="json"))
        self._store.compact()
        return erased


def _erase_proposal(uow: UnitOfWork, proposal: Proposal) -> Proposal:
    update: dict[str, object] = {"rationale": ERASED, "expected_benefit": "", "heard_from": None}
    if proposal.status != "approved":
        ruling = Ruling(approved=False, actor=OPERATOR, reason="Its user was erased.")
        update |= {"change": ChangeSet(changes={}), "verdict": None, "status": "rejected", "ruling": ruling}
    erased = proposal.model_copy(update=update)
    uow.proposals.save(erased)
    questions.pass_on_decision(uow, erased)
    return erased
