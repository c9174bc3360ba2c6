"""One life of a connection to an MCP server, which says in a line or two why it failed."""

import asyncio
import logging
import os
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Coroutine, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TextIO, TypeVar, cast
from urllib.parse import unquote, unquote_plus, urlsplit

import anyio
import psutil

from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.contracts.settings import McpServer
from agent_self_improvement.contracts.tools import ToolRefusal
from agent_self_improvement.text.formatting import printable, shorten
from agent_self_improvement.text.personal import redact

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import Tool

Result = TypeVar("Result")

EXIT_SECONDS = 0.5
MOST_EVENT_BYTES = 32 << 20
MOST_STDERR_BYTES = 1 << 20
SHORTEST_SECRET = 4
"""To hide the 1 of `DEBUG=1` or `?v=1` would only garble a message."""

# Without a handler, the SDK's tracebacks go to the terminal. Its session logs under the name "client".
logging.getLogger("mcp").addHandler(logging.NullHandler())
logging.getLogger("client").addHandler(logging.NullHandler())

open_links: set["Link"] = set()


class Link:
    """One life of a connection. A single task opens and closes it, as anyio's scopes require."""

    client: "Client"

    def __init__(self, name: str, server: McpServer, folder: Path, environment: Mapping[str, str]) -> None:
        self._name, self._server, self._folder, self._environment = name, server, folder, environment
        self.tools: Mapping[str, Tool] = {}
        self.failure: str | None = None
        self.settled = asyncio.Event()
        self.ended = threading.Event()
        self.owner = os.getpid()
        self._child: psutil.Process | None = None
        self._stderr: IO[bytes] | None = None
        self._http_status = 0
        self._requests: set[asyncio.Task[Any]] = set()
        self._retired = asyncio.Event()
        self._scope = anyio.CancelScope()
        self._loop = asyncio.get_running_loop()
        self._task = asyncio.create_task(self._live())
        open_links.add(self)

    @property
    def usable(self) -> bool:
        if self.owner != os.getpid() or self._retired.is_set():
            return False
        return not self.settled.is_set() or self._child is None or self._child.is_running()

    def retire(self) -> None:
        """Closes the link once the requests under way are done. Any thread may ask."""
        if self.owner == os.getpid():
            self._loop.call_soon_threadsafe(self._retired.set)

    def abort(self) -> None:
        self._loop.call_soon_threadsafe(self._give_up, "it was closed")

    def processes(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            return [self._child, *self._child.children(recursive=True)] if self._child else []
        return []

    async def request(self, work: Coroutine[Any, Any, Result], tool: str | None = None) -> Result:
        from mcp.shared.exceptions import ConnectionClosedError, MCPError
        from mcp.types import INVALID_PARAMS

        self._trim_stderr()
        task = asyncio.create_task(work)
        self._requests.add(task)
        task.add_done_callback(self._requests.discard)
        try:
            return await task
        except Exception as error:
            if tool and isinstance(error, MCPError) and error.code == INVALID_PARAMS:
                raise ToolRefusal(self._one_line(error.message, 2000)) from None
            what = f"failed in a call to {tool}, which may have taken effect" if tool else "did not list its tools"
            message = self._explain(what, self._cause(error))
            # A child that still answers may hold state, so it stays. Over HTTP the session may be what was lost.
            if self._server.url or isinstance(error, ConnectionClosedError):
                self._retired.set()
            raise InfrastructureError(message) from None

    async def _live(self) -> None:
        try:
            with self._scope:
                async with AsyncExitStack() as stack:
                    await self._open(stack)
                    self.settled.set()
                    await self._retired.wait()
                    if self._requests:
                        await asyncio.wait(self._requests)
        except Exception as error:
            self._give_up(self._cause(error))
        finally:
            self._give_up("it was closed")
            if self._stderr:
                self._stderr.close()
            open_links.discard(self)
            self.ended.set()

    async def _open(self, stack: AsyncExitStack) -> None:
        from mcp import Client

        # A timer, so that callers need not also wait while the SDK stops a hung child.
        seconds = self._server.connect_seconds
        timer = self._loop.call_later(seconds, self._give_up, f"no answer in {seconds:g} s (`connect_seconds`)")
        transport = self._http(self._server.url) if self._server.url else self._stdio()
        # To reject a result for its form would hide that the call took effect.
        self.client = await stack.enter_async_context(Client(transport, cache=None, validate_tool_results=False))
        self.tools = await list_tools(self.client)
        timer.cancel()

    def _give_up(self, cause: str) -> None:
        if not self.settled.is_set():
            self.failure = self._explain("is unreachable" if self._server.url else "did not start", cause)
            self.settled.set()
        self._retired.set()
        self._scope.cancel()

    @asynccontextmanager
    async def _stdio(self) -> AsyncIterator[Any]:
        from mcp import StdioServerParameters, stdio_client

        command, *arguments = self._server.command
        variables = {name: self._variable(name, "variables") for name in self._server.variables}
        parameters = StdioServerParameters(command=command, args=arguments, env=variables, cwd=self._folder)
        self._stderr = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  It is read after the child has gone.
        transport = stdio_client(parameters, cast(TextIO, self._stderr))
        async with transport as streams:
            # The SDK keeps the process to itself, and would wait for seconds on one that ignores the end of input.
            with suppress(AttributeError, KeyError, psutil.Error):
                self._child = psutil.Process(cast(Any, transport).gen.ag_frame.f_locals["process"].pid)
            yield streams

    @asynccontextmanager
    async def _http(self, url: str) -> AsyncIterator[Any]:
        import httpx2
        from mcp.client.streamable_http import streamable_http_client

        try:
            httpx2.URL(url)
        except httpx2.InvalidURL:  # Its message may quote a piece of the password.
            raise InfrastructureError("its `url` is not a valid URL") from None
        token = self._token()

        def sign(request: httpx2.Request) -> httpx2.Request:
            request.headers["Authorization"] = f"Bearer {token}"
            return request

        async def note_status(response: httpx2.Response) -> None:
            if response.request.method == "POST":  # The SDK's errors leave the status out.
                self._http_status = response.status_code

        timeout = httpx2.Timeout(self._server.connect_seconds, read=None, pool=None)  # The caller limits a call.
        hooks = {"response": [note_status]}
        async with (
            httpx2.AsyncClient(auth=sign if token else None, timeout=timeout, event_hooks=hooks) as http,
            streamable_http_client(
                url, http_client=http, max_sse_event_size=MOST_EVENT_BYTES, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    def _token(self) -> str | None:
        name = self._server.token_variable
        if not name:
            return None
        token = self._variable(name, "token_variable").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise InfrastructureError(f"the environment variable {name} (`token_variable`) does not hold a token")
        return token

    def _variable(self, name: str, setting: str) -> str:
        if name not in self._environment:
            raise InfrastructureError(f"the environment variable {name} (`{setting}`) is not set")
        return self._environment[name]

    def _cause(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if error.__cause__:
            return str(error.__cause__) or type(error.__cause__).__name__
        if self._http_status in (401, 403):
            return f"HTTP {self._http_status}, so it wants another token (`token_variable`)"
        cause = str(error) or type(error).__name__
        return f"HTTP {self._http_status}, {cause}" if self._http_status >= 400 else cause

    def _explain(self, what: str, cause: str) -> str:
        said = self._one_line(self._last_stderr_line(), 200)
        return (
            f"The MCP server {self._name} {what}: {self._one_line(cause, 200).rstrip('.')}."
            f"{f' Its last output: {said}' if said else ''}\n"
            f"Check the server, and `{'url' if self._server.url else 'command'}` under [mcp.{self._name}] in asi.toml."
        )

    def _one_line(self, text: str, limit: int) -> str:
        return shorten(printable(redact(text, secrets_of(self._server, self._environment))), limit)

    def _last_stderr_line(self) -> str:
        if not self._stderr or self._stderr.closed:
            return ""
        self._stderr.seek(max(0, self._stderr.tell() - MOST_STDERR_BYTES))
        return self._stderr.read().decode(errors="replace").strip().rpartition("\n")[2]

    def _trim_stderr(self) -> None:
        if self._stderr and not self._stderr.closed and self._stderr.tell() > MOST_STDERR_BYTES:
            self._stderr.seek(0)  # The child shares this position.
            self._stderr.truncate()


async def list_tools(client: "Client") -> dict[str, "Tool"]:
    tools: dict[str, Tool] = {}
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        tools |= {tool.name: tool for tool in page.tools}
        if not (cursor := page.next_cursor):
            return tools


def secrets_of(server: McpServer, environment: Mapping[str, str]) -> list[str]:
    """Longest first, as one may hold another."""
    certain = [environment.get(server.token_variable or "", "").strip()]
    possible = [line.strip() for name in server.variables for line in environment.get(name, "").splitlines()]
    try:
        url = urlsplit(server.url or "")
    except ValueError:
        certain.append(server.url or "")
    else:
        certain += [url.password or "", url.query]
        possible += [url.username or "", *(pair.split("=", 1)[-1] for pair in url.query.split("&"))]
    secrets = [*filter(None, certain), *(each for each in possible if len(each) >= SHORTEST_SECRET)]
    return sorted({form for each in secrets for form in (each, unquote(each), unquote_plus(each))}, key=len)[::-1]


def end(links: list[Link]) -> None:
    """Gives the servers a moment to go by themselves, and kills what is left."""
    links = [link for link in links if link.owner == os.getpid()]
    processes = [process for link in links for process in link.processes()]
    for link in links:
        link.abort()
    deadline = time.monotonic() + EXIT_SECONDS
    for link in links:
        link.ended.wait(max(0, deadline - time.monotonic()))
    processes += [process for link in links for process in link.processes()]  # One may have been starting.
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
