"""A model behind a meter, a log and the reply cache, so that a run that was cut off replays up to where it was."""

import json
import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from filelock import AsyncFileLock

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.llm import Delta, LlmReply, LlmRequest, Message
from agent_self_improvement.contracts.records import digest, now
from agent_self_improvement.models.decorators.emulated_tools import EmulatedTools

SHORTEST_REFLECTION = 512


@dataclass(frozen=True)
class Reading:
    calls: int = 0
    tokens: int = 0
    model_seconds: float = 0
    own_seconds: float = 0
    """Both are CPU time, which other work on the machine does not stretch."""
    cached: int = 0
    """How many of the calls the cache answered. They are counted at what they first cost."""

    def __add__(self, other):
        return Reading(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    def __sub__(self, other):
        return self + Reading(*(-value for value in vars(other).values()))


class Meter:
    def __init__(self, catalog, model, cache, log, role):
        self.endpoint, self._catalog, self._cache, self._log = catalog.describe(model), catalog, cache, log
        self.role = role
        self._under_way, self._clock = {}, 0
        self._reading, self._really_in_the_model, self._asked = Reading(), 0, Counter()
        cache.mkdir(parents=True, exist_ok=True)

    @property
    def longest_reflection(self):
        return max(self.endpoint.max_output_tokens, SHORTEST_REFLECTION)

    def read(self):
        return replace(self._reading, own_seconds=time.process_time() - self._really_in_the_model)

    async def complete(self, request):
        file = self._cache / f"{self._key(request)}.json"
        # Whoever asks the same meanwhile, in any process, waits for this reply and does not pay for another.
        async with AsyncFileLock(file.with_suffix(".lock")):
            if is_cached := file.exists():
                kept = json.loads(file.read_bytes())
            else:
                kept = await self._fetch(request)
                file.with_suffix(".partial").write_text(json.dumps(kept))
                file.with_suffix(".partial").replace(file)
        reply = LlmReply.model_validate(kept["reply"])
        if is_cached:
            request.on_text(Delta(reply.message.text))
        self._reading += Reading(1, reply.usage.tokens, kept["cpu_seconds"], cached=is_cached)
        self._record(request, cached=is_cached, **kept)
        return reply

    def ask(self, messages, longest=None, **options):
        """For peers, which speak in dictionaries and do not await."""
        turns = tuple(Message(role=each["role"], text=each["content"]) for each in messages)
        options |= {"max_output_tokens": longest or self.longest_reflection, "is_watched": False}
        client = self if self.endpoint.native_tools else EmulatedTools(self)
        return wait_for(client.complete(LlmRequest(self.endpoint.model, turns, "bench", **options)))

    def _key(self, request):
        form = request.output_schema, request.choices, request.controls, request.max_output_tokens
        key = digest(self.endpoint.model, request.messages, request.tools, form)
        if not request.temperature:
            return key
        self._asked[key] += 1  # Each sample is a new one.
        return digest(key, request.temperature, self._asked[key])

    async def _fetch(self, request):
        self._share_out_the_time()
        self._under_way[call := object()] = 0
        try:
            reply = await self._server.complete(request)
        except Exception as error:
            self._record(request, error=str(error))
            raise
        finally:
            self._share_out_the_time()
            self._really_in_the_model += (seconds := self._under_way.pop(call))
        return {"reply": reply.model_dump(mode="json", exclude_defaults=True), "cpu_seconds": seconds}

    def _share_out_the_time(self):
        before, self._clock = self._clock, time.process_time()
        for call in self._under_way:
            self._under_way[call] += (self._clock - before) / len(self._under_way)

    def _record(self, request, **ending):
        exchange = {
            "at": now().isoformat(timespec="seconds"),
            "role": self.role,
            "messages": [message.model_dump(mode="json", exclude_defaults=True) for message in request.messages],
            "tools": [tool.model_dump(mode="json", exclude_defaults=True) for tool in request.tools],
            "schema": request.output_schema,
            "temperature": request.temperature,
        }
        with self._log.open("a", encoding="utf-8") as log:
            print(json.dumps(exchange | ending, ensure_ascii=False), file=log)

    @cached_property
    def _server(self):
        return self._catalog.connect(self.endpoint.model)
