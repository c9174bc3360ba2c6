"""A tool of an MCP server: the server gives its schema, and the operator its traits."""

import json
from typing import TYPE_CHECKING, Any

from agent_self_improvement.contracts.llm import ToolSpec
from agent_self_improvement.contracts.tools import Arguments, RunContext, ToolRefusal, ToolTraits
from agent_self_improvement.text.formatting import shorten, well_formed
from agent_self_improvement.tools.json_schemas import require_valid
from agent_self_improvement.tools.mcp.connection import McpConnection

if TYPE_CHECKING:
    from mcp.types import CallToolResult, ContentBlock

MOST_CHARACTERS = 50_000


class McpTool:
    def __init__(self, name: str, remote_name: str, connection: McpConnection) -> None:
        self._name = name
        self._remote_name = remote_name
        self._connection = connection
        server = connection.server
        self.traits = ToolTraits(read_only=remote_name in server.read_only, idempotent=remote_name in server.idempotent)

    @property
    def spec(self) -> ToolSpec:
        tools = self._connection.tools
        if tools and (listed := tools.get(self._remote_name)):
            description = (listed.description or listed.title or "").strip()
            return ToolSpec(name=self._name, description=description, parameters=_parameters(listed.input_schema))
        trouble = "is unreachable" if tools is None else f"lacks the tool {self._remote_name}"
        description = f"Not available now, as the MCP server {self._connection.name} {trouble}."
        return ToolSpec(name=self._name, description=description, parameters=_parameters({}))

    async def prepare(self) -> None:
        await self._connection.prepare()

    async def check(self) -> None:
        await self._connection.find(self._remote_name)

    def validate(self, arguments: Arguments) -> None:
        listed = (self._connection.tools or {}).get(self._remote_name)
        if listed:
            require_valid(listed.input_schema, arguments)

    async def call(self, arguments: Arguments, context: RunContext) -> str:
        await self.check()
        self.validate(arguments)
        # Half a surrogate pair would end the SDK's writer, and the connection with it.
        sendable = json.loads(well_formed(json.dumps(dict(arguments), ensure_ascii=False)))
        result = await self._connection.call(self._remote_name, sendable)
        if result.is_error:
            raise ToolRefusal(_bounded(self._connection.without_secrets(_text(result))) or "The call failed.")
        return _bounded(_text(result))


def _parameters(schema: dict[str, Any]) -> dict[str, Any]:
    """JSON Schema lets `true` and `false` stand for a property's schema, which readers of a spec do not expect."""
    given = schema.get("properties")
    fields = given.items() if isinstance(given, dict) else ()
    properties = {name: field if isinstance(field, dict) else {} for name, field in fields if field is not False}
    return {**schema, "type": "object", "properties": properties}


def _text(result: "CallToolResult") -> str:
    parts = [_part(part) for part in result.content]
    if result.structured_content is not None and not any(part.type == "text" and part.text for part in result.content):
        parts.insert(0, json.dumps(result.structured_content, ensure_ascii=False))
    return well_formed("\n".join(filter(None, parts)))


def _part(part: "ContentBlock") -> str:
    if part.type == "text":
        return part.text
    if part.type == "resource":
        return getattr(part.resource, "text", None) or f"[resource not shown: {shorten(part.resource.uri, 200)}]"
    if part.type == "resource_link":
        return f"[link to a resource: {shorten(part.uri, 200)}]"
    return f"[{part.type} not shown: {part.mime_type}]"


def _bounded(text: str) -> str:
    if len(text) <= MOST_CHARACTERS:
        return text
    return f"{text[:MOST_CHARACTERS]}\n[Cut: these are the first {MOST_CHARACTERS:,} of {len(text):,} characters.]"
