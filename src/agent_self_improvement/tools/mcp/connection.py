"""Keeps one connection to an MCP server, and makes another when it is lost.

Every connection lives on one loop of its own, so callers may come from any loop and be cancelled at any time.
"""

import asyncio
import atexit
import time
import weakref
from collections.abc import Coroutine, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from agent_self_improvement._util import loop
from agent_self_improvement.contracts.errors import InfrastructureError, unknown
from agent_self_improvement.contracts.settings import McpServer
from agent_self_improvement.contracts.tools import Arguments
from agent_self_improvement.text.formatting import printable, shorten
from agent_self_improvement.text.personal import redact
from agent_self_improvement.tools.mcp.link import Link, end, list_tools, open_links, secrets_of

if TYPE_CHECKING:
    from mcp.types import CallToolResult, Tool

Result = TypeVar("Result")

COOL_DOWN_SECONDS = 30

atexit.register(lambda: end(list(open_links)))


class McpConnection:
    def __init__(self, name: str, server: McpServer, folder: Path, environment: Mapping[str, str]) -> None:
        self.name = name
        self.server = server
        self.tools: Mapping[str, Tool] | None = None
        """What the server listed when it was last reached."""
        self._folder = folder
        self._environment = environment
        self._link: Link | None = None
        self._cool_until = 0.0

    async def prepare(self) -> None:
        """Connects, unless that failed a moment ago. An outage shows only in `find` and `call`."""
        link = self._link
        if link and link.usable and link.tools is self.tools and self.tools is not None:
            return
        if time.monotonic() >= self._cool_until:
            with suppress(InfrastructureError):
                await _on_own_loop(self._connect())

    async def find(self, tool: str) -> None:
        """Raises InfrastructureError unless the server is connected and `tools` holds this tool."""
        await _on_own_loop(self._find(tool))

    async def call(self, tool: str, arguments: Arguments) -> "CallToolResult":
        async def send() -> "CallToolResult":
            link = await self._connect()
            return await link.request(link.client.call_tool(tool, dict(arguments)), tool)

        return await _on_own_loop(send())

    def close(self) -> None:
        """Blocks for a moment. Exit does this unasked, and a later call connects again."""
        if self._link:
            end([self._link])

    def without_secrets(self, text: str) -> str:
        return redact(text, secrets_of(self.server, self._environment))

    async def _connect(self) -> "Link":
        if self._link is None or not self._link.usable:
            if self._link:
                self._link.retire()
            self._link = Link(self.name, self.server, self._folder, self._environment)
            weakref.finalize(self, self._link.retire)
        link = self._link
        await link.settled.wait()
        if link.failure:
            self._cool_until = time.monotonic() + COOL_DOWN_SECONDS
            raise InfrastructureError(link.failure)
        self.tools, self._cool_until = link.tools, 0.0
        return link

    async def _find(self, tool: str) -> None:
        link = await self._connect()
        if tool not in link.tools:  # The server may have gained it since.
            self.tools = link.tools = await link.request(list_tools(link.client))
        if tool not in link.tools:
            choices = shorten(printable(str(unknown("tool", tool, link.tools))), 400)
            raise InfrastructureError(
                f"The MCP server {self.name} lacks a tool. {choices}\n"
                f"Correct the tool's name, or [mcp.{self.name}] in asi.toml."
            )


async def _on_own_loop(work: Coroutine[Any, Any, Result]) -> Result:
    return await asyncio.wrap_future(loop.start(work, "asi-mcp"))
