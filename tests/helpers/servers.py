"""A loopback server that speaks every provider's protocol, with a scripted model behind it."""

import asyncio
import json
import re
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from agent_self_improvement.contracts.llm import LlmRequest
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import refusals
from tests.helpers.wire import FORMATS, Converse


@dataclass
class HttpError(Exception):
    status: int
    body: dict
    headers: dict = field(default_factory=dict)


@dataclass
class BrokenStream(Exception):
    """The reply starts with `text`, and then comes `error` in the stream, or the connection drops."""

    text: str
    error: dict | None = None


@dataclass
class Verbatim(Exception):
    """A 200 with just this: a list is a stream of events that closes cleanly, and a dict is a whole reply."""

    sent: list | dict


class Server:
    def __init__(self, model):
        self.model = model
        self.bodies, self.headers, self.paths = [], [], []
        self.rules = []
        """What it refuses, beside what every server of its protocol does."""
        self.seconds_an_event = 0
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.socket.listen(128)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self._http.shutdown()
        self._http.server_close()


def closed_port_url():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{probe.getsockname()[1]}/v1"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # Some tests kill the client.
            super().handle()

    def do_POST(self):
        owner, body = self.server.owner, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        owner.bodies.append(body)
        owner.headers.append(self.headers)
        owner.paths.append(self.path)
        wire = next(each for each in FORMATS if each.path in self.path)
        if refusal := refusals.first(wire.path, body, owner.rules):
            return self._send(refusal[0], "application/json", json.dumps(refusal[1]), {})
        turns, tools, limit = wire.read(body)
        trace_id = self.headers.get("X-Client-Request-Id", "")
        request = LlmRequest(body.get("model", ""), tuple(turns), trace_id, tools=tuple(tools), max_output_tokens=limit)
        try:
            reply = asyncio.run(owner.model.complete(request))
            if isinstance(wire, Converse):
                self._send(200, "application/vnd.amazon.eventstream", b"".join(wire.frames(reply)), {})
            elif not (body.get("stream") or "stream" in self.path):
                self._send(200, "application/json", json.dumps(wire.whole(reply)), {})
            else:
                self._send_events(wire.stream(reply))
        except HttpError as error:
            self._send(error.status, "application/json", json.dumps(error.body), error.headers)
        except Verbatim as given:
            if isinstance(given.sent, list):
                self._send_events(given.sent)
            else:
                self._send(200, "application/json", json.dumps(given.sent), {})
        except BrokenStream as broken:
            events = list(wire.stream(asyncio.run(ScriptedModel([broken.text]).complete(request))))
            last_text = max(n for n, event in enumerate(events) if f'{broken.text.split()[-1]}"' in json.dumps(event))
            self._send_events([*events[: last_text + 1], *filter(None, [broken.error])], whole=bool(broken.error))

    def _send_events(self, events, whole=True):
        lines = (
            f"data: {event}\n\n"
            if isinstance(event, str)
            else f"{'event: ' + event['type'] + chr(10) if 'type' in event else ''}data: {json.dumps(event)}\n\n"
            for event in events
        )
        self._send(200, "text/event-stream", "".join(lines), {}, whole)

    def _send(self, status, kind, text, headers, whole=True):
        payload = text if isinstance(text, bytes) else text.encode()
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(payload) + (not whole), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        pause = self.server.owner.seconds_an_event
        for piece in re.split(rb"(?<=\n\n)", payload) if pause else [payload]:
            self.wfile.write(piece)
            time.sleep(pause)
        self.close_connection = not whole

    def log_message(self, *arguments):
        pass
