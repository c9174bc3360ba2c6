"""A model that runs inside this process, on llama.cpp."""

import asyncio
import json
import os
import secrets
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

# OpenMP reads this as it loads. By default a thread spins for so long that, on a busy machine, it starves the others.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")

import xllamacpp

from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.errors import ContextOverflow, InfrastructureError, InputError, SetupError
from agent_self_improvement.contracts.llm import Delta, Endpoint, LlmReply, LlmRequest, Message
from agent_self_improvement.models.local import native_tools
from agent_self_improvement.models.local.weights import find_gguf

Chunk = dict[str, Any]

PROMPT_CACHE_MIB = 512
MOST_THREADS = 8

_loading = threading.Lock()


class EmbeddedClient:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self._threads = endpoint, ThreadPoolExecutor(endpoint.concurrency)
        with _loading:
            path = find_gguf(endpoint.name)
            self._server = _load(path, endpoint.context_tokens, endpoint.concurrency)
        self._takes_tools = native_tools.is_supported(path)

    async def complete(self, request: LlmRequest) -> LlmReply:
        if any(message.images for message in request.messages):
            raise InputError(
                f"{self._endpoint.model} cannot read images. Leave them out, or choose a model that can.",
                code="images_not_supported",
            )
        if not request.tools:
            return await self._generate(request)
        if not self._takes_tools:
            raise SetupError(
                f"{self._endpoint.model} cannot call tools natively: of local models, only SmolLM3 can. "
                "Remove native_tools from its settings in asi.toml."
            )
        return await native_tools.complete(request, self._generate)

    async def _generate(self, request: LlmRequest) -> LlmReply:
        loop, abandoned = asyncio.get_running_loop(), threading.Event()
        chunks: list[Chunk] = []
        pieces: list[str] = []

        def receive(chunk: Chunk) -> bool:
            """Runs on the generating thread, which stops when this returns True."""
            chunks.append(chunk)
            # llama.cpp takes the line break after a template's empty reasoning for the start of the reply.
            if (text := _text(chunk) if pieces else _text(chunk).lstrip("\n")) and not abandoned.is_set():
                pieces.append(text)
                loop.call_soon_threadsafe(request.on_text, Delta(text))
            return abandoned.is_set()

        generate: Callable[..., None] = self._server.handle_chat_completions
        try:
            await loop.run_in_executor(self._threads, generate, self._body(request), receive)
        finally:
            abandoned.set()
        return self._reply(chunks, "".join(pieces), request)

    def _body(self, request: LlmRequest) -> dict[str, Any]:
        return {
            "messages": [{"role": message.role, "content": message.text} for message in _one_system(request.messages)],
            # Thinking would use up the whole of a local model's short reply.
            "chat_template_kwargs": {"enable_thinking": False, **native_tools.template_arguments(request.tools)},
            "temperature": request.temperature,
            "max_tokens": request.max_output_tokens or self._endpoint.max_output_tokens,
            **request.controls.model_dump(mode="json", include={"top_p", "stop"}, exclude_defaults=True),
            "stream": True,
            "stream_options": {"include_usage": True},
            **({"grammar": f"%llguidance {{}}\nstart: {rule}"} if (rule := _grammar(request)) else {}),
        }

    def _reply(self, chunks: list[Chunk], text: str, request: LlmRequest) -> LlmReply:
        last = chunks[-1] if chunks else {}
        if "usage" not in last:
            error = last.get("error", {})
            if error.get("type") == "exceed_context_size_error":
                raise ContextOverflow(
                    self._endpoint.model,
                    f"{error['n_prompt_tokens']:,} tokens, and its context_tokens is {error['n_ctx']:,}",
                )
            raise InfrastructureError(f"{self._endpoint.model} failed: {error.get('message', 'it gave no reply')}.")
        cut_short = any(choice["finish_reason"] == "length" for chunk in chunks for choice in chunk["choices"])
        usage = last["usage"]
        return LlmReply(
            message=Message(role="assistant", text=text),
            finish="length" if cut_short else "stop",
            usage=Usage(calls=1, input_tokens=usage["prompt_tokens"], output_tokens=usage["completion_tokens"]),
            dropped=tuple(sorted(request.tuning - {"temperature", "top_p"})),
        )


def _one_system(messages: Sequence[Message]) -> list[Message]:
    """A template may read only the first system message."""
    system = [message.text for message in messages if message.role == "system"]
    merged = [Message(role="system", text="\n\n".join(system))] if system else []
    return [*merged, *(message for message in messages if message.role != "system")]


def _text(chunk: Chunk) -> str:
    return "".join(choice["delta"].get("content") or "" for choice in chunk.get("choices", ()))


def _grammar(request: LlmRequest) -> str:
    if not request.output_schema:
        return " | ".join(json.dumps(choice, ensure_ascii=False) for choice in request.choices)
    # Spaced just as `json.dumps` spaces the examples. Free whitespace wastes tokens, sometimes all of them.
    spacing = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
    return f"%json {json.dumps({**request.output_schema, 'x-guidance': spacing})}"


@cache
def _load(path: Path, context_tokens: int | None, slots: int) -> Any:
    params = xllamacpp.CommonParams()
    params.model.path = str(path)
    params.n_parallel = slots
    # With a cache for each slot, only neighbouring slots are decoded together, which can halve the speed.
    params.kv_unified, params.kv_unified_per_slot = True, context_tokens or 0
    params.n_ctx = params.kv_unified_per_slot * slots
    params.cache_idle_slots = False  # An idle slot keeps its prompt, whose start the next request mostly shares.
    params.cache_ram_mib = PROMPT_CACHE_MIB
    params.verbosity = -1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = min(cores, MOST_THREADS)
    # The library always opens a loopback port. Nothing here uses it, and nobody else knows this key.
    params.api_keys = [secrets.token_urlsafe()]
    params.ui = False
    try:
        return xllamacpp.Server(params)
    except RuntimeError as error:
        raise SetupError(f"llama.cpp could not load {path} ({error}). Check that it is a whole GGUF file.") from None
