"""Puts an agent that lives on a Letta server in the loop, through Letta's official client."""

import json
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from agent_self_improvement.contracts.side_effects import DEFAULT_STAND_IN, in_experiment
from agent_self_improvement.user_code.entry import pinned_prompt

if TYPE_CHECKING:
    from letta_client import Letta

OWN_STATE_TOOLS = ("letta_core", "letta_memory_core", "letta_sleeptime_core", "letta_files_core")
"""The types of tool that touch only the agent's own messages, memory and files."""
ARCHIVE_WRITER = "archival_memory_insert"
"""It never runs in an experiment, as the copy reads the real agent's archives."""
MOST_ROUNDS = 50


def ask_letta(client: "Letta", agent_id: str, text: str, *, read_only: Collection[str] = ()) -> str:
    """Call it from an `@improvable` function. The version's text follows the agent's own system prompt and memory.

    Nothing of the version is stored in Letta, so a rollback is whole. An experiment talks to a copy of the agent,
    which keeps test cases out of its memory. Only the copy's memory tools, and those named in `read_only`, run.
    """
    if not in_experiment():
        return _answer(client.agents.messages.create(agent_id, input=text, override_system=_system(client, agent_id)))
    with _copy_of(client, agent_id) as copy:
        held = _detach_side_effects(client, copy, read_only)
        options: dict[str, Any] = {"override_system": _system(client, copy), "client_tools": held}
        response = client.agents.messages.create(copy, input=text, **options)
        for _ in range(MOST_ROUNDS):
            if not (calls := _pending_calls(response)):
                break
            result = {"type": "tool", "status": "success", "tool_return": DEFAULT_STAND_IN}
            reply: Any = {"type": "approval", "approvals": [{**result, "tool_call_id": call} for call in calls]}
            response = client.agents.messages.create(copy, messages=[reply], **options)
        return _answer(response)


def _system(client: "Letta", agent_id: str) -> str:
    # The client hands a JSON string back undecoded.
    own = client.agents.with_raw_response.recompile(agent_id, dry_run=True).json()
    return f"{own}\n\n{pinned_prompt().text}".rstrip()


def _answer(response: Any) -> str:
    said = [message.content for message in response.messages if message.message_type == "assistant_message"]
    if not said:
        raise RuntimeError(f"The Letta agent stopped with no answer ({response.stop_reason.stop_reason}).")
    return said[-1] if isinstance(said[-1], str) else "".join(part.text for part in said[-1])


@contextmanager
def _copy_of(client: "Letta", agent_id: str) -> Iterator[str]:
    exported: object = client.agents.export_file(agent_id)
    file = (exported if isinstance(exported, str) else json.dumps(exported)).encode()
    copies = client.agents.import_file(file=("agent.af", file), strip_messages=True, override_existing_tools=False)
    with ExitStack() as cleanup:
        for each in copies.agent_ids:
            cleanup.callback(client.agents.delete, each)
        copy = copies.agent_ids[0]
        # An export has neither of these. To copy an archive would embed it all again for each case.
        if secrets := client.agents.retrieve(agent_id, include=["agent.secrets"]).secrets:
            client.agents.update(copy, secrets={secret.key: secret.value for secret in secrets})
        for archive in client.archives.list(agent_id=agent_id):
            client.agents.archives.attach(archive.id, agent_id=copy)
            cleanup.callback(client.agents.archives.detach, archive.id, agent_id=copy)
        yield copy


def _detach_side_effects(client: "Letta", agent_id: str, read_only: Collection[str]) -> list[dict[str, object]]:
    """Gives their schemas. Offered as client-side tools, they can still be called, but the server cannot run them."""
    tools = client.agents.tools.list(agent_id)
    held = [
        tool
        for tool in tools
        if tool.name == ARCHIVE_WRITER or not (tool.tool_type in OWN_STATE_TOOLS or tool.name in read_only)
    ]
    for tool in held:
        client.agents.tools.detach(tool.id, agent_id=agent_id)
    return [
        {"name": tool.name, "description": tool.description, "parameters": (tool.json_schema or {}).get("parameters")}
        for tool in held
    ]


def _pending_calls(response: Any) -> list[str]:
    requests = [message for message in response.messages if message.message_type == "approval_request_message"]
    return [call.tool_call_id for request in requests for call in request.tool_calls or [request.tool_call]]
