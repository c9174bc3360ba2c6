"""Commands for the web page and the HTTP API."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from agent_self_improvement.entrypoints.cli.app import Folder, Json, app, emit, invocation, open_agent, subcommands

if TYPE_CHECKING:
    from agent_self_improvement.agent import Agent

HOST, PORT = "127.0.0.1", 8765

tokens = subcommands("tokens", "List the API's tokens, or make or revoke one.", default="list")


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = PORT,
    host: Annotated[str, typer.Option(help="The address to listen on. Any but loopback serves other machines.")] = HOST,
    allow_host: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Another name for this server.")] = None,
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Serve the web page and the HTTP API, and run the worker. Ctrl-C stops it."""
    serve_page(open_agent(), host, port, allow_host or [], as_json=as_json)


def serve_page(
    agent: "Agent", host: str, port: int, names: list[str], *, as_json: bool = False, opens: bool = False
) -> None:
    import sys
    import webbrowser

    from agent_self_improvement.entrypoints.cli.terminal import Notes
    from agent_self_improvement.entrypoints.web import server

    def on_ready(link: str) -> None:
        hint = "" if "#" in link else " and give it the token in ASI_TOKEN"
        emit(as_json, {"url": link}, lambda: print(f"Open {link}{hint}"))
        (invocation.json_stream or sys.stdout).flush()
        if opens:
            webbrowser.open(link)

    server.serve(agent, host, port, names, Notes(), on_ready)


@tokens.command("list")
def list_tokens(folder: Folder = None, as_json: Json = False) -> None:
    """List the stored tokens. Their secrets are not kept."""
    from agent_self_improvement.entrypoints.cli.terminal import say

    found = open_agent().tokens.list()
    lines = "\n".join(f"{token.name}: {token.role}, made {token.created_at:%Y-%m-%d}" for token in found)
    emit(as_json, found, lambda: say(lines or "No token is stored. `asi tokens create NAME` makes one."))


@tokens.command()
def create(
    name: Annotated[str, typer.Argument(help="Whose it is. Decisions are recorded under this name.")],
    role: Annotated[Literal["operator", "application"], typer.Option(help="What it may do.")] = "application",
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Make a token, and print it this once. An application can only run, and send end users' feedback."""
    secret = open_agent().tokens.create(name, role)
    emit(as_json, {"name": name, "role": role, "token": secret}, lambda: print(secret))


@tokens.command()
def revoke(name: str, folder: Folder = None, as_json: Json = False) -> None:
    """End a token, from its next request."""
    open_agent().tokens.revoke(name)
    emit(as_json, {"revoked": name}, lambda: print(f"{name} is revoked."))
