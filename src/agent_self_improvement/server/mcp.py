"""`asi mcp`: the agent's memory, backstory, feedback and proposals, for a coding assistant. No tool can approve."""

import functools
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types import ToolAnnotations

from agent_self_improvement.agent_tools.assistants import Assistant
from agent_self_improvement.contracts.errors import AsiError
from agent_self_improvement.contracts.stored.tokens import SERVER, acting_operator
from agent_self_improvement.ops.tokens import Tokens
from agent_self_improvement.server.guard import Guard, Keyring, known_as
from agent_self_improvement.server.main import Binding, configured

INSTRUCTIONS = (
    "This project's memory, which lasts across sessions. Call read_backstory and memory_read before a task. "
    "When the user corrects you or states a convention, keep it with memory_write."
)


def default_user() -> str:
    """Each stored token has a memory of its own."""
    token = acting_operator.get()
    return "assistant" if token in (None, SERVER) else f"assistant:{token}"


def create_server(callers: Callable[[], Assistant]) -> MCPServer:
    """`callers` gives the assistant behind the request at hand."""
    assistant = callers()
    server = MCPServer("asi", instructions=INSTRUCTIONS, version=version("agent-self-improvement"), log_level="WARNING")
    reading = assistant.memory_read, assistant.read_backstory, assistant.list_proposals, assistant.list_runs
    writing = assistant.memory_write, assistant.memory_forget, assistant.write_backstory, assistant.give_feedback
    # To MCP, a tool that does more than add is destructive. A write replaces the fact of the same key.
    destructive = assistant.memory_write, assistant.memory_forget
    for method in (*reading, *writing):
        hints = ToolAnnotations(
            read_only_hint=method in reading, destructive_hint=method in destructive, open_world_hint=False
        )
        server.tool(annotations=hints)(_explaining(method, callers))
    return server


def serve_http(callers: Callable[[], Assistant], tokens: Tokens, binding: Binding) -> None:
    """Serves MCP over HTTP, with the same checks of host, origin and token as the API."""
    checked_already = TransportSecuritySettings(enable_dns_rebinding_protection=False)
    app = create_server(callers).streamable_http_app(stateless_http=True, transport_security=checked_already)
    guard = Guard(app, Keyring(tokens, binding.secret), known_as(binding.names), guarded=("/",), roles=("operator",))
    uvicorn.Server(configured(guard)).run([binding.listener])


def _explaining(method: Callable[..., Any], callers: Callable[[], Assistant]) -> Callable[..., Any]:
    """The MCP SDK hides an error's message from the model unless it is a ToolError."""

    @functools.wraps(method)
    def call(**arguments: Any) -> Any:
        try:
            return getattr(callers(), method.__name__)(**arguments)
        except AsiError as error:
            raise ToolError(str(error)) from None

    return call
