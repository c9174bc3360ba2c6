"""Remembers people's answers to the agent's questions, so that it does not ask the same twice."""

from contextlib import suppress
from dataclasses import dataclass

from agent_self_improvement.cases import split
from agent_self_improvement.contracts.cases import CaseContent
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.runs import Owned, owner_of
from agent_self_improvement.contracts.stored.memory import Entry, Fact, private_to
from agent_self_improvement.memory.policy import MemoryPolicy
from agent_self_improvement.memory.recall import MemoryScope, Recall, origin_of


@dataclass(frozen=True)
class GuidanceMemory:
    store: Store
    policy: MemoryPolicy
    recall: Recall

    def find(self, question: str, run_id: RunId, user: str | None, session: str | None) -> Fact | None:
        """Returns an answer given in another run. A run that repeats its own question wants a fresh answer."""
        earlier = self.recall.exactly("teaching", question, MemoryScope(user, session))
        if earlier is None or earlier.run_id == run_id:
            return None
        self.recall.note_use([earlier], session or run_id)
        return earlier

    def keep(self, question: str, answer: str, run_id: RunId, asker: Owned, run_input: str) -> None:
        """Remembers an answer for the run's owner.

        On the operator's run it is shared with everyone. Evaluations then see it, so the input moves to the learn
        split.
        """
        source, owner = CaseContent(input=run_input), owner_of(asker)
        place = {} if owner is None else private_to(asker.user, asker.session)
        with suppress(InputError):  # An answer that may not be kept, such as a password, still serves its own run.
            texts = {"key": question, "value": answer, "reason": "A person's answer to the agent's question."}
            provenance = {"run_id": run_id, "heard_from": owner, "origin": origin_of(source)}
            vetted = self.policy.vet(Entry.checked(kind="teaching", **texts, **place, source="operator", **provenance))
            with self.store.write() as uow:
                self.policy.write(uow, vetted)
                if owner is None:
                    split.move_to_learn(source, uow)
