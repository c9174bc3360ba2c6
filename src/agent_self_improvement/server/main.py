"""Runs the web app and the worker in one process, until Ctrl-C."""

import asyncio
import os
import signal
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import uvicorn
from starlette.types import ASGIApp

from agent_self_improvement._util import loop
from agent_self_improvement._util.processes import exit_within
from agent_self_improvement.agent import Agent
from agent_self_improvement.contracts.errors import InputError, SetupError
from agent_self_improvement.contracts.jobs import Progress
from agent_self_improvement.ops.tokens import new_secret
from agent_self_improvement.server.app import create_app
from agent_self_improvement.server.guard import LOOPBACK
from agent_self_improvement.server.streaming import under_way
from agent_self_improvement.worker.worker import GRACE_SECONDS, LONGEST_STOP_SECONDS

EVERY_ADDRESS = ("0.0.0.0", "::")


@dataclass(frozen=True)
class Binding:
    """Where a server listens, and the token that lets its operator in."""

    listener: socket.socket
    names: list[str]
    url: str
    secret: str
    is_new: bool

    @classmethod
    def open(cls, host: str, port: int, other_names: Sequence[str], progress: Progress) -> "Binding":
        if host in EVERY_ADDRESS and not other_names:
            raise InputError(f"--host {host} serves other machines. Add --allow-host with the name that they will use.")
        given, listener = os.environ.get("ASI_TOKEN", "").strip(), _listen(host, port)
        if host not in LOOPBACK:
            progress.note("Other machines can reach this server, over plain HTTP. Put a proxy with TLS in front of it.")
        name = next(iter(other_names), f"[{host}]" if ":" in host else host)
        url = f"http://{name}:{listener.getsockname()[1]}"
        return cls(listener, [host, *other_names], url, given or new_secret(), is_new=not given)


def configured(app: ASGIApp) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )


class _Server(uvicorn.Server):
    """Winds the worker down while it waits for its own requests, and not after them."""

    def __init__(self, config: uvicorn.Config, progress: Progress) -> None:
        super().__init__(config)
        self._progress = progress
        self.stop = asyncio.Event()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        exit_within(LONGEST_STOP_SECONDS, self._progress.note)
        loop.start(self._stop_the_worker())
        # Those whose clients have hung up get the same time as the rest.
        deadline = time.monotonic() + GRACE_SECONDS
        await super().shutdown(sockets)
        while under_way and not self.force_exit and time.monotonic() < deadline:
            await asyncio.sleep(0.05)

    async def _stop_the_worker(self) -> None:
        self.stop.set()


def serve(
    agent: Agent, host: str, port: int, other_names: Sequence[str], progress: Progress, on_ready: Callable[[str], None]
) -> None:
    """`on_ready` gets the page's link. A token in it follows the #, so no server or log ever sees it there."""
    agent.worker.check()
    binding = Binding.open(host, port, other_names, progress)
    app = create_app(agent, binding.secret, binding.names, lambda: server.should_exit)
    server: _Server = _Server(configured(app), progress)
    working = loop.start(agent.worker.work(server.stop, progress=progress))
    working.add_done_callback(lambda _: setattr(server, "should_exit", True))
    on_ready(f"{binding.url}/#token={binding.secret}" if binding.is_new else f"{binding.url}/")
    for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises the signal again once it has shut down.
        signal.signal(number, server.handle_exit)
    server.run([binding.listener])
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if not server.force_exit:
        working.result()


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), backlog=2048, family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
