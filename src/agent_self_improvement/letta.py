"""Puts an agent that lives on a Letta server in the loop, through Letta's official client."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from agent_self_improvement.contracts.entry import in_experiment, pinned_prompt

if TYPE_CHECKING:
    from letta_client import Letta


def ask_letta(client: "Letta", agent_id: str, text: str) -> str:
    """Call it from an `@improvable` function. The version's text follows the agent's own system prompt and memory.

    Nothing of the version is stored in Letta, so a rollback is whole. An experiment talks to a copy of the agent,
    which keeps test cases out of its memory. The copy's tools do run.
    """
    with _speaker(client, agent_id) as speaker:
        # The client hands a JSON string back undecoded.
        own = client.agents.with_raw_response.recompile(speaker, dry_run=True).json()
        system = f"{own}\n\n{pinned_prompt().text}".rstrip()
        response = client.agents.messages.create(speaker, input=text, override_system=system)
    said = [message.content for message in response.messages if message.message_type == "assistant_message"]
    if not said:
        raise RuntimeError(f"The Letta agent stopped with no answer ({response.stop_reason.stop_reason}).")
    return said[-1] if isinstance(said[-1], str) else "".join(part.text for part in said[-1])


@contextmanager
def _speaker(client: "Letta", agent_id: str) -> Iterator[str]:
    if not in_experiment():
        yield agent_id
        return
    exported: object = client.agents.export_file(agent_id)
    file = (exported if isinstance(exported, str) else json.dumps(exported)).encode()
    copies = client.agents.import_file(file=("agent.af", file), strip_messages=True, override_existing_tools=False)
    try:
        yield copies.agent_ids[0]
    finally:
        for copy in copies.agent_ids:
            client.agents.delete(copy)
