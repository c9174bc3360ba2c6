"""An OpenAI-compatible server on loopback whose replies come from files, for a writer that has no API here.

    python -m benchmarks.relay DIR [--port 8399]

Each request is saved as DIR/N.request.md, and is answered with the text of DIR/N.reply.txt.
A reply is complete once it is not empty and has not changed for two seconds.
To write one slowly, write it under another name and then rename it.
"""

import argparse
import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from agent_self_improvement.text.formatting import estimate_tokens

QUIET_SECONDS = 2


class Relay(ThreadingHTTPServer):
    def __init__(self, folder, port, quiet_seconds=QUIET_SECONDS):
        super().__init__(("127.0.0.1", port), _Handler)
        self._folder, self._quiet_seconds, self._numbering = folder, quiet_seconds, threading.Lock()
        self._unanswered = {}
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        folder.mkdir(parents=True, exist_ok=True)

    def ask(self, text):
        """A client that gave up and asks again waits for the same file, so that nobody answers twice."""
        with self._numbering:
            if text not in self._unanswered:
                self._unanswered[text] = self._save(text)
            number = self._unanswered[text]
        reply = self._wait_for(self._folder / f"{number}.reply.txt")
        self._unanswered.pop(text, None)
        return number, reply

    def _save(self, text):
        taken = (file.name.partition(".")[0] for file in self._folder.iterdir())
        number = max((int(name) for name in taken if name.isdecimal()), default=0) + 1
        partial = self._folder / ".partial"
        partial.write_text(text, encoding="utf-8")
        print(f"Waiting for a reply to {partial.replace(self._folder / f'{number}.request.md')}", flush=True)
        return number

    def _wait_for(self, file):
        before = b""
        while True:
            content = file.read_bytes() if file.exists() else b""
            if content.strip() and content == before:
                return content.decode(errors="replace").strip()
            before = content
            time.sleep(self._quiet_seconds if content else self._quiet_seconds / 10)


def as_markdown(request):
    sections = [(message["role"], _text(message)) for message in request["messages"]]
    if tools := request.get("tools"):
        sections.append(("tools (a relayed reply is text, and cannot call them)", _fenced(tools)))
    form = request.get("response_format") or {}
    if form.get("type") in ("json_schema", "json_object"):
        schema = form.get("json_schema", {}).get("schema", {"type": "object"})
        sections.append(("reply with JSON alone, in this schema", _fenced(schema)))
    return "\n".join(f"# ===== {title} =====\n\n{text}\n" for title, text in sections)


def _text(message):
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "\n".join(part["text"] for part in content)
    return f"{text}\n{_fenced(calls)}".lstrip() if (calls := message.get("tool_calls")) else text


def _fenced(value):
    return f"```json\n{json.dumps(value, indent=1, ensure_ascii=False)}\n```"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        if not self.path.endswith("/chat/completions"):
            self._refuse(404, "The relay serves only /v1/chat/completions.")
            return
        try:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            text = as_markdown(request)
        except (ValueError, TypeError, KeyError, AttributeError):
            self._refuse(400, "Send a JSON object whose `messages` each have a `role` and text as `content`.")
            return
        number, reply = self.server.ask(text)
        read, written = estimate_tokens(text), estimate_tokens(reply)
        is_stream = request.get("stream")
        message = {"delta" if is_stream else "message": {"role": "assistant", "content": reply}}
        body = {
            "id": f"relay-{number}",
            "object": "chat.completion.chunk" if is_stream else "chat.completion",
            "created": int(time.time()),
            "model": request.get("model", "relay"),
            "choices": [{"index": 0, "finish_reason": "stop", **message}],
            "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
        }
        if is_stream:
            self._send(200, f"data: {json.dumps(body)}\n\ndata: [DONE]\n\n", "text/event-stream")
        else:
            self._send(200, json.dumps(body))

    def _refuse(self, status, message):
        self._send(status, json.dumps({"error": {"message": message}}))

    def _send(self, status, text, kind="application/json"):
        with suppress(ConnectionError):  # The client may have stopped waiting.
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *arguments):
        """The line for each saved request says enough."""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--port", type=int, default=8399)
    options = parser.parse_args()
    try:
        relay = Relay(options.folder, options.port)
    except OSError as error:
        parser.error(f"Could not start: {error}. Choose another --port or folder.")
    print(f"Relaying {relay.url} through {options.folder}", flush=True)
    with relay, suppress(KeyboardInterrupt):
        relay.serve_forever()


if __name__ == "__main__":
    main()
