"""Erases one end user: their text, and what was drawn from it. The audit log holds only ids, so it stays whole."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import ChangeSet, Rule
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.improvement import OPERATOR, Proposal, Ruling
from agent_self_improvement.contracts.memory import SHARED
from agent_self_improvement.contracts.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.records import Record, digest
from agent_self_improvement.core import audit, questions
from agent_self_improvement.services.consolidation import reflections_on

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
            theirs = [each for each in uow.proposals.all() if each.heard_from == user]
            adopted = _versions_that_adopted(uow, theirs)
            proposals = [_erase_proposal(uow, each) for each in theirs]
            uow.ratings.erase_user(user)
            facts = uow.memory.erase_user(user)
            for case in (cases := uow.cases.of_user(user)):
                uow.cases.remove(case.id)  # That withdraws it from every set of examples, and any rule drawn from it.
            taught = (each for each in uow.proposals.all() if digest(user) in each.users.values())
            proposals += [_erase_lessons(uow, each, user) for each in taught]
            if any(fact.scope == SHARED for fact in facts) or proposals or cases:
                uow.results.forget_all()  # An evaluation may have quoted them.
            roots: Collection[RunId] = uow.runs.roots_of_user(user)
            uow.runs.delete_families(reflections_on(uow, user))
            erased = Erased(
                feedback=uow.runs.erase_feedback(user),
                runs=uow.runs.delete_families(roots),
                facts=len(facts),
                cases=len(cases),
                plans=uow.work.erase_user(user),
                proposals=len(proposals),
                versions_to_check=adopted,
            )
            state = uow.state.get()
            uow.state.update(memory_epoch=state.memory_epoch + 1, case_revision=state.case_revision + 1)
            tombstone = digest(state.id, user)[:16]
            audit.record(uow, OPERATOR, "user.erased", tombstone, **erased.model_dump(mode="json"))
        self._store.compact()
        return erased


def _versions_that_adopted(uow: UnitOfWork, theirs: Sequence[Proposal]) -> tuple[int, ...]:
    """A proposal is also approved by the approval of another that asked for the same."""
    changes = [each.change for each in theirs if each.status == "approved"]
    twins = {each.id for each in uow.proposals.all() if each.change in changes}
    for each in theirs:
        uow.versions.retitle(each.id, ERASED)
    return tuple(sorted({move.version for move in uow.versions.activations() if move.proposal_id in twins}))


def _erase_lessons(uow: UnitOfWork, proposal: Proposal, user: str) -> Proposal:
    """What a proposer wrote after studying this user's cases: its diagnosis, and the rules that it drew from them."""
    others = {case_id: whose for case_id, whose in proposal.users.items() if whose != digest(user)}
    cases, proposal = proposal.users.keys() - others, proposal.model_copy(update={"users": others})
    drawn = {name for name, refs in proposal.sources.items() if any(ref.id in cases for ref in refs)}
    if drawn and proposal.status != "approved":
        return _erase_proposal(uow, proposal)
    changes = {**proposal.change.changes}
    for name, rule in changes.items():
        if name in drawn and isinstance(rule, Rule):
            changes[name] = tombstone = Rule(text=ERASED, prompt=rule.prompt, erased=rule.id)
            uow.versions.rewrite(tombstone)
    erased = proposal.model_copy(update={"change": ChangeSet(changes=changes), "expected_benefit": "", "account": None})
    uow.proposals.save(erased)
    return erased


def _erase_proposal(uow: UnitOfWork, proposal: Proposal) -> Proposal:
    update: dict[str, object] = {"rationale": ERASED, "expected_benefit": "", "heard_from": None, "account": None}
    if proposal.status != "approved":
        ruling = Ruling(approved=False, actor=OPERATOR, reason="It drew on a user who was erased.")
        audit.record(uow, OPERATOR, "proposal.rejected", proposal.id)
        update |= {"change": ChangeSet(changes={}), "verdict": None, "status": "rejected", "ruling": ruling}
    erased = proposal.model_copy(update=update)
    uow.proposals.save(erased)
    questions.pass_on_decision(uow, erased)
    return erased
