"""pydantic-ai's Chat Completions model, allowing for the ways in which servers stray from OpenAI's stream."""

import json
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

import httpx2
from openai import DefaultAsyncHttpxClient
from openai.types.chat.chat_completion_chunk import ChatCompletionChunk, ChoiceDelta, ChoiceDeltaToolCall
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse


def http_client() -> httpx2.AsyncClient:
    return DefaultAsyncHttpxClient(event_hooks={"response": [_give_an_error_its_status]})


async def _give_an_error_its_status(response: httpx2.Response) -> None:
    """A proxy that keeps a connection alive sends 200 before it knows the outcome, and then an error as the body."""
    if response.status_code != 200 or "json" not in response.headers.get("Content-Type", ""):
        return
    content = await response.aread()
    body = json.loads(content) if b'"error"' in content and _is_json(content) else None
    if isinstance(body, dict) and not body.get("choices") and (error := body.get("error")):
        code = str(error.get("code")) if isinstance(error, dict) else ""
        response.status_code = int(code) if code.isdecimal() and 400 <= int(code) < 600 else 500


@dataclass
class _Call:
    number: int
    id: str | None
    name: str = ""
    arguments: str = ""

    def is_followed_by(self, delta: ChoiceDeltaToolCall) -> bool:
        if not (self.name and delta.function and delta.function.name):
            return False
        has_new_id = self.id and delta.id and delta.id != self.id
        return bool(has_new_id or (delta.function.arguments and _is_json(self.arguments)))


@dataclass
class _Calls:
    """Some servers give each call of a reply the same index, or none, and some repeat its name in each chunk."""

    latest: dict[int | None, _Call] = field(default_factory=dict)
    count: int = 0

    def renumber(self, delta: ChoiceDeltaToolCall) -> None:
        call = self.latest.get(delta.index)
        if call is None or call.is_followed_by(delta):
            call = self.latest[delta.index] = _Call(self.count, delta.id)
            self.count += 1
        delta.index = call.number
        if function := delta.function:
            function.name = None if function.name == call.name else function.name
            call.name += function.name or ""
            call.arguments += function.arguments or ""


def _is_json(text: str | bytes) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


class _RepairedStream(OpenAIStreamedResponse):
    async def validate_chunks(self) -> AsyncIterator[ChatCompletionChunk]:
        calls = _Calls()
        async for chunk in self._chunks():
            for choice in chunk.choices or ():
                if not choice.delta:
                    choice.delta = ChoiceDelta()  # Or the finish reason beside it would be lost.
                for delta in choice.delta.tool_calls or ():
                    calls.renumber(delta)
            yield chunk

    async def _chunks(self) -> AsyncIterator[ChatCompletionChunk]:
        """pydantic-ai's wrapper takes a lock for each chunk, which one reader does not need. It holds the first."""
        chunks = aiter(super().validate_chunks())
        if first := await anext(chunks, None):
            yield first
            async for chunk in getattr(chunks, "source", chunks):
                yield chunk


class CompatibleModel(OpenAIChatModel):
    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _RepairedStream
