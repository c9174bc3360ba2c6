"""An MCP server, over stdio or with `--port` over loopback HTTP. It lists its tools three to a page."""

import argparse
import asyncio
import os
import signal
import socket
import sys
import time
from pathlib import Path

import uvicorn
from mcp import MCPError, types
from mcp.server import MCPServer
from starlette.responses import Response

PAGE = 3
parser = argparse.ArgumentParser()
parser.add_argument("--port", type=int)
parser.add_argument("--token")
parser.add_argument("--legacy", action="store_true", help="speak the older protocol, which has sessions")
parser.add_argument("--stubborn", action="store_true", help="ignore SIGTERM and the end of input")


class PagedServer(MCPServer):
    async def _handle_list_tools(self, ctx, params):
        tools = (await super()._handle_list_tools(ctx, params)).tools
        start = int(params.cursor) if params and params.cursor else 0
        end = start + PAGE
        return types.ListToolsResult(tools=tools[start:end], next_cursor=str(end) if end < len(tools) else None)


server = PagedServer("test", log_level="CRITICAL")


def note(line):
    with Path("calls.log").open("a") as log:
        print(line, file=log)


@server.tool(annotations=types.ToolAnnotations(read_only_hint=True, idempotent_hint=True))
def forecast(city: str, days: int | None = 1) -> str:
    """Tells the weather."""
    return f"Sun in {city} for {days} days"


@server.tool()
def about() -> dict:
    print("chatter", file=sys.stderr, flush=True)
    return {"pid": os.getpid(), "folder": str(Path.cwd()), "environment": dict(os.environ)}


@server.tool()
def reply(result: dict) -> types.CallToolResult:
    return types.CallToolResult.model_validate(result)


@server.tool()
def repeat(times: int) -> str:
    return "x" * times


@server.tool()
def fail(code: int, message: str) -> str:
    raise MCPError(code, message)


@server.tool()
async def wait(until: str) -> str:
    note(f"waiting for {until}")
    while not Path(until).exists():
        await asyncio.sleep(0.01)
    return until


@server.tool()
def learn(name: str) -> str:
    server.add_tool(lambda: "learnt", name=name)
    return name


@server.tool()
def die() -> str:
    note("die")
    print("out of memory", file=sys.stderr, flush=True)
    os._exit(1)


def serve_http(options):
    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        answer = app
        if scope["type"] == "http" and options.token:
            answer = app if headers.get(b"authorization") == f"Bearer {options.token}".encode() else Response(None, 401)
        if options.legacy and headers.get(b"mcp-method") == b"server/discover":
            answer = Response(None, 400)
        await answer(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", options.port))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(guarded, log_level="critical")).run([listener])


if __name__ == "__main__":
    options = parser.parse_args()
    if options.stubborn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if options.port is None:
        server.run()
    else:
        serve_http(options)
    if options.stubborn:
        time.sleep(60)
