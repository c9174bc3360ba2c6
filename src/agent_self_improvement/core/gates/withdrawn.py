"""A version that live ratings showed to be worse is refused before anything is spent on it."""

from dataclasses import dataclass

from agent_self_improvement.contracts.improvement import Dossier, GateResult
from agent_self_improvement.contracts.persistence import Store


@dataclass(frozen=True)
class WithdrawnGate:
    store: Store

    def check(self, dossier: Dossier) -> GateResult | None:
        with self.store.read() as uow:
            harmful = [test for test in uow.live_tests.of_candidate(dossier.candidate.id) if test.status == "worse"]
        if not harmful:
            return None
        reason = f"A live {harmful[-1].kind} withdrew this very version, which had {harmful[-1].figures}."
        return GateResult(gate="withdrawn", outcome="fail", reason=reason)
