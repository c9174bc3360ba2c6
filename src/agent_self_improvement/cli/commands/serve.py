"""Commands that serve: the web page, the HTTP API and MCP."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from agent_self_improvement import views
from agent_self_improvement.cli.app import LogJson, app, emit, invocation, notes, open_agent, subcommands

if TYPE_CHECKING:
    from agent_self_improvement.agent import Agent
    from agent_self_improvement.agent_tools.assistants import Assistant

HOST, PORT = "127.0.0.1", 8765

Port = Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on. 0 picks a free one.")]
Host = Annotated[str, typer.Option(help="The address to listen on. Any but loopback serves other machines.")]
OtherNames = Annotated[list[str] | None, typer.Option(metavar="NAME", help="A host name to accept besides localhost.")]

tokens = subcommands("tokens", "List, create or revoke API tokens.", default="list")


@app.command()
def serve(port: Port = PORT, host: Host = HOST, allow_host: OtherNames = None, log_json: LogJson = False) -> None:
    """Serve the web page and the HTTP API.

    This also runs a worker. Ctrl-C stops it.
    """
    serve_page(open_agent(), host, port, allow_host or [])


def serve_page(agent: "Agent", host: str, port: int, names: list[str], *, opens: bool = False) -> None:
    import webbrowser

    from agent_self_improvement.server import main

    def on_ready(link: str) -> None:
        hint = "" if "#" in link else " and give it the token in ASI_TOKEN"
        emit({"url": link}, f"Open {link}{hint}")
        if opens:
            webbrowser.open(link)

    main.serve(agent, host, port, names, notes(), on_ready)


@app.command()
def mcp(
    user: Annotated[str | None, typer.Option(help="The user whose memory to use. Default: one per token.")] = None,
    http: Annotated[bool, typer.Option("--http", help="Serve Streamable HTTP at /mcp, in place of stdio.")] = False,
    port: Port = PORT + 1,
    host: Host = HOST,
    allow_host: OtherNames = None,
) -> None:
    """Serve the agent to a coding assistant over MCP.

    The assistant can use memory, read the backstory, give feedback and propose changes. It cannot approve them.
    """
    from agent_self_improvement.server import main
    from agent_self_improvement.server.mcp import create_server, default_user, serve_http

    agent = open_agent()

    def assistant() -> "Assistant":
        return agent.assistant(default_user() if user is None else user)

    assistant()  # A bad name fails here, and not at each call.
    if not http:
        sys.stdout = invocation.json_stream or sys.stdout
        create_server(assistant).run()
        return
    binding = main.Binding.open(host, port, allow_host or [], notes())
    url, token = f"{binding.url}/mcp", binding.secret if binding.is_new else None
    emit({"url": url, "token": token}, f"Connect to {url} with the bearer token {token or 'in ASI_TOKEN'}")
    serve_http(assistant, agent.tokens, binding)


@tokens.command("list")
def list_tokens() -> None:
    """List the stored tokens. Their secrets are not kept."""
    found = open_agent().tokens.list()
    lines = "\n".join(f"{token.name}: {token.role}, made {token.created_at:%Y-%m-%d}" for token in found)
    emit(found, lines or "No token is stored. `asi tokens create NAME` makes one.")


@tokens.command()
def create(
    name: Annotated[str, typer.Argument(help="The token's name, under which its decisions are recorded.")],
    role: Annotated[Literal["operator", "application"], typer.Option(help="What the token may do.")] = "application",
) -> None:
    """Create a token and print it, once.

    An operator can do everything. An application can only start runs and send end users' feedback.
    """
    secret = open_agent().tokens.create(name, role)
    emit(views.tokens.CreatedToken(name=name, role=role, token=secret), secret)


@tokens.command()
def revoke(name: str) -> None:
    """Revoke a token. Its next request is refused."""
    open_agent().tokens.revoke(name)
    emit({"revoked": name}, f"{name} is revoked.")
