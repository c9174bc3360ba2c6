"""`workflow_modify`: the agent's way into the pipeline. It can only propose."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, ValidationError

from agent_self_improvement.agent_tools.proposals import AgentProposals, receipt, status_for_the_agent
from agent_self_improvement.agent_tools.self_edits import ACTIONS, Parts
from agent_self_improvement.contracts.components.persistence import Store
from agent_self_improvement.contracts.components.workflow import MAX_CHARACTERS
from agent_self_improvement.contracts.errors import InputError, unknown
from agent_self_improvement.contracts.proposals import AGENT
from agent_self_improvement.contracts.records import explain
from agent_self_improvement.contracts.runs import owner_of
from agent_self_improvement.contracts.stored.questions import HumanInputRequest
from agent_self_improvement.contracts.tools import RunContext, ToolDenied, tool
from agent_self_improvement.proposals.store import ProposalStore
from agent_self_improvement.text.formatting import as_text
from agent_self_improvement.versions.blueprints import Blueprints

WAIT = "wait"


@dataclass(frozen=True)
class SelfModification:
    _store: Store
    _blueprints: Blueprints
    _proposal_store: ProposalStore
    _proposals: AgentProposals
    _parts: Parts

    @tool(idempotent=True)
    async def workflow_modify(
        self,
        action: Annotated[str, Field(json_schema_extra={"enum": [*ACTIONS, WAIT]})],
        params: dict[str, Any],
        context: RunContext,
        reason: str = "",
    ) -> dict[str, object]:
        """Ask for a tool that you lack, or propose another change to yourself. Nothing changes until it is approved.

        Each action, with its params:
        add_tool {name}, such as http_request to fetch a URL; remove_tool {name}
        add_node {type, name, after or before, and the type's own keys}; remove_node {name}
        update_node {name, and the keys to change}; rewire {name, next, on_failure}; set_workflow {yaml}
        set {temperature, max_output_tokens, context_budget, examples or model}
        write_tool {name, code, tests}: a Python function with a docstring, and asserts that check it
        save_template {name} keeps a workflow from workflow_create that has worked
        wait {proposal_id} pauses until the proposal is decided, and goes on with the new version

        Args:
            reason: Why, for the person who decides.
        """
        if action == WAIT:
            return await self._wait(str(params.get("proposal_id")), context)
        if action not in ACTIONS:
            raise ToolDenied("self_change", str(unknown("action", action, [*ACTIONS, WAIT])))
        if len(as_text(params)) > MAX_CHARACTERS:
            raise InputError(f"The params are over {MAX_CHARACTERS:,} characters. Make a smaller change.")
        fields, baseline = dict(params), self._blueprints.active()
        reason = str(fields.pop("reason", "") or reason)
        try:
            changes = await ACTIONS[action].model_validate(fields).changes(self._parts, baseline, context)
        except ValidationError as error:
            takes = ", ".join(ACTIONS[action].model_fields)
            raise InputError(f"{explain(error)}. The params of {action}: {takes}.") from None
        except ValueError as error:
            raise InputError(f"{error}.") from None
        return self._proposals.file(changes, reason, baseline, context)

    async def _wait(self, proposal_id: str, context: RunContext) -> dict[str, object]:
        with self._store.read() as uow:
            proposal = uow.proposals.get(proposal_id)
        if proposal is None or proposal.author != AGENT:
            raise InputError("wait needs {proposal_id}: the id that one of your own calls returned.")
        if status_for_the_agent(proposal) in ("pending", "review"):
            is_own = proposal.heard_from in (None, owner_of(context))  # Another user's words must not enter this run.
            question = f"May {proposal.id} be adopted? {proposal.rationale if is_own else ''}".strip()
            await context.host.ask(HumanInputRequest(kind="proposal", question=question, proposal_id=proposal.id))
            proposal = self._proposal_store.get(proposal_id)
        if proposal.status == "approved":
            context.host.follow(self._blueprints.active().number)
        said = proposal.ruling.reason if proposal.ruling and proposal.heard_from == owner_of(context) else ""
        return receipt(proposal) | ({"the_person_said": said} if said else {})
