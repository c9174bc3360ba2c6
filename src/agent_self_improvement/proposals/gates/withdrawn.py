"""A version that live ratings showed to be worse is refused before anything is spent on it."""

from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import version_id
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.improvement import Dossier, GateResult


@dataclass(frozen=True)
class WithdrawnGate:
    store: Store

    def check(self, dossier: Dossier) -> GateResult | None:
        with self.store.read() as uow:
            # The same change on a later version has another id, and is refused too.
            alike = (each for each in uow.proposals.all() if each.change == dossier.submission.change)
            earlier = [version_id(each.change.applied_to(uow.versions.artifacts(each.base))) for each in alike]
            tests = [test for each in (*earlier, dossier.candidate.id) for test in uow.live_tests.all(candidate=each)]
            harmful = [test for test in tests if test.status == "worse"]
        if not harmful:
            return None
        reason = f"A live {harmful[-1].kind} found that this same change was worse: {harmful[-1].figures}."
        return GateResult(gate="withdrawn", outcome="fail", code="worse_when_live", reason=reason)
