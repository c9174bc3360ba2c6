"""A loopback model and a client that cost almost nothing, as they share the cores with what is measured."""

import asyncio
import json
import re
import threading
import time
from contextlib import contextmanager

from agent_self_improvement import Agent

COMPLETION = {
    "id": "1",
    "object": "chat.completion",
    "created": 1,
    "model": "m",
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "billing"}}],
    "usage": {"prompt_tokens": 20, "completion_tokens": 1, "total_tokens": 21},
}


def message(first_line, value, headers=""):
    body = json.dumps(value)
    return (
        f"{first_line}\r\n{headers}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
    )


async def read_message(reader):
    head = await reader.readuntil(b"\r\n\r\n")
    return head, await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))


def start_model(seconds=0.0):
    async def answer(reader, writer):
        try:
            while await read_message(reader):
                await asyncio.sleep(seconds)
                writer.write(message("HTTP/1.1 200 OK", COMPLETION))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(answer, "127.0.0.1", 0, backlog=512))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"


def make_agent(folder, model_url, database, **settings):
    common = {"base_url": model_url, "database": database, "embeddings": False, "cycles": {"enabled": False}}
    return Agent.create(folder, "openai-compatible:m", **common, **settings)


@contextmanager
def stopping(*processes):
    try:
        yield
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            process.communicate()


def hammer(port, token, clients, seconds):
    """Gives the latencies of the runs that completed, the number of errors, and the time taken."""
    request = message(
        "POST /api/runs HTTP/1.1",
        {"input": "I was charged twice."},
        f"Host: localhost\r\nAuthorization: Bearer {token}\r\n",
    )
    latencies, errors, started = [], [], time.perf_counter()

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (sent := time.perf_counter()) < started + seconds:
            writer.write(request)
            head, body = await read_message(reader)
            (latencies if b" 200 " in head[:13] and b"billing" in body else errors).append(time.perf_counter() - sent)
        writer.close()

    async def all_clients():
        await asyncio.gather(*(client() for _ in range(clients)))

    asyncio.run(all_clients())
    return sorted(latencies), len(errors), time.perf_counter() - started
