"""Where the agent stands, and what to do next."""

from dataclasses import dataclass

from agent_self_improvement.contracts.persistence import Store
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.tools import tool_name
from agent_self_improvement.core.blueprints import Blueprints
from agent_self_improvement.core.ledger import Ledger
from agent_self_improvement.services.backstory import BackstoryFile


class Status(Record):
    version: int
    proven: bool
    model: str
    scorer: str
    tools: tuple[str, ...]
    learn_cases: int
    heldout_cases: int
    failed_tries: int
    waiting: tuple[str, ...]
    unproposed_edits: bool
    next_steps: tuple[str, ...]


@dataclass(frozen=True)
class StatusBoard:
    store: Store
    settings: Settings
    blueprints: Blueprints
    backstory: BackstoryFile

    def read(self) -> Status:
        with self.store.read() as uow:
            active, counts, proposals = (self.blueprints.active_in(uow), uow.cases.counts(), uow.proposals.all())
        edited = self.backstory.has_unproposed_edits
        waiting = [proposal.id for proposal in proposals if proposal.status == "review"]
        allowed = list(map(tool_name, self.settings.tools))
        steps = [
            f"Decide on {each}: `asi report {each}`, then `asi approve {each}` or `asi reject {each}`."
            for each in waiting
        ]
        if edited:
            steps.append("backstory.md has edits that are not in use: `asi propose --backstory backstory.md`.")
        elif not self.backstory.is_in_use:
            steps.append("backstory.md holds a proposed text that is not in use. Delete it to get the active one back.")
        if set(allowed) - set(active.tools):
            steps.append(
                f"asi.toml allows tools that this version lacks: `asi propose --set tools={','.join(allowed)}`."
            )
        if any(proposal.needs_testing for proposal in proposals):
            steps.append("A test is unfinished: `asi improve` carries on with it.")
        elif not waiting:
            steps.append("Look for a gain: `asi improve`." if counts["learn"] else "Add cases: `asi cases add FILE`.")
        return Status(
            version=active.number or 0,
            proven=bool(active.version and active.version.proven),
            model=active.settings.model or self.settings.model,
            scorer=self.settings.scorer,
            tools=tuple(name for name in active.tools if name in allowed),
            learn_cases=counts["learn"],
            heldout_cases=counts["heldout"],
            failed_tries=Ledger(self.store).next_attempt() - 1,
            waiting=tuple(waiting),
            unproposed_edits=edited,
            next_steps=tuple(steps),
        )
