"""The one model server and the one meter. Replies are kept, so a run that was cut off replays up to where it was."""

import shelve
import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.llm import Endpoint, LlmReply, LlmRequest, Message
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.models.emulated_tools import EmulatedTools

CONTEXT_TOKENS, LONGEST_REFLECTION = 4096, 512


@dataclass(frozen=True)
class Reading:
    calls: int = 0
    tokens: int = 0
    model_seconds: float = 0
    own_seconds: float = 0
    """Both are CPU time, which other work on the machine does not stretch."""

    def __add__(self, other):
        return Reading(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    def __sub__(self, other):
        return self + Reading(*(-value for value in vars(other).values()))


class Meter:
    def __init__(self, model, replies_file, at_once):
        self.model, self.at_once, self._file = model, at_once, str(replies_file)
        self._under_way, self._clock = {}, 0
        self._reading, self._really_in_the_model, self._asked = Reading(), 0, Counter()

    def read(self):
        return replace(self._reading, own_seconds=time.process_time() - self._really_in_the_model)

    async def complete(self, request):
        key = digest(self.model, request.messages, request.output_schema, request.choices, request.max_output_tokens)
        if request.temperature:  # Each sample is a new one.
            self._asked[key] += 1
            key = digest(key, request.temperature, self._asked[key])
        with shelve.open(self._file) as replies:
            kept = replies.get(key)
        if kept is None:
            reply, seconds = await self._timed(request)
            with shelve.open(self._file) as replies:
                replies[key] = kept = reply.model_dump_json(), seconds
        reply = LlmReply.model_validate_json(kept[0])
        self._reading += Reading(1, reply.usage.tokens, kept[1])
        return reply

    def ask(self, messages, longest=LONGEST_REFLECTION, **options):
        """For peers, which speak in dictionaries and do not await."""
        turns = tuple(Message(role=each["role"], text=each["content"]) for each in messages)
        request = LlmRequest(self.model, turns, "bench", max_output_tokens=longest, **options)
        return wait_for(EmulatedTools(self).complete(request))

    async def _timed(self, request):
        self._share_out_the_time()
        self._under_way[call := object()] = 0
        try:
            reply = await self._server.complete(request)
        finally:
            self._share_out_the_time()
            self._really_in_the_model += (seconds := self._under_way.pop(call))
        return reply, seconds

    def _share_out_the_time(self):
        before, self._clock = self._clock, time.process_time()
        for call in self._under_way:
            self._under_way[call] += (self._clock - before) / len(self._under_way)

    @cached_property
    def _server(self):
        from agent_self_improvement.models.local.client import EmbeddedClient

        return EmbeddedClient(
            Endpoint(self.model, LONGEST_REFLECTION, self.at_once, 3600, context_tokens=CONTEXT_TOKENS)
        )
