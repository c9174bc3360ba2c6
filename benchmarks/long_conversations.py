"""Measures our own time for a turn as a conversation grows, and memory as rollouts finish. The model is instant.

python -m benchmarks.long_conversations
"""

import gc
import statistics
import tempfile
import time
from itertools import pairwise

import psutil

from agent_self_improvement import Agent
from agent_self_improvement.contracts import LlmReply, Message, ToolCall, Usage
from agent_self_improvement.contracts.jobs import Progress

TURNS, ROLLOUTS, TURNS_A_ROLLOUT = 205, 1000, 4


class Ledger:
    """Its state is 100 kB, so that one which was kept would show."""

    def __init__(self, case):
        self.notes = [case.input.ljust(100_000)]

    def note(self, text: str) -> str:
        """Keep a note."""
        return "Noted."

    def state(self):
        return self.notes


class Instant:
    """Calls a tool in every turn, and notes the processor time at which each turn began."""

    def __init__(self):
        self.began = []

    async def complete(self, request):
        last = request.messages[-1]
        if is_new_turn := last.role == "user" and bool(request.tools):
            self.began.append(time.process_time())
        calls = [ToolCall(id="1", name="note", arguments={"text": last.text})] * is_new_turn
        message = Message(role="assistant", text="" if calls else "That is done.", calls=calls)
        return LlmReply(message=message, usage=Usage(input_tokens=1, output_tokens=1))


class MemoryReadings(Progress):
    def __init__(self):
        self.done, self.megabytes = 0, {}

    def advance(self, spent):
        self.done += 1
        if self.done in (ROLLOUTS // 5, ROLLOUTS):
            gc.collect()
            self.megabytes[self.done] = psutil.Process().memory_info().rss / 1e6


def evaluate(model, conversations, turns, progress=None):
    cases = [
        {"input": f"Talk {n}", "follow_ups": [f"Please note item {turn} of talk {n}." for turn in range(1, turns)]}
        for n in range(conversations)
    ]
    with tempfile.TemporaryDirectory() as folder:
        settings = {"environment": "benchmarks.long_conversations:Ledger", "scorer": "state", "embeddings": False}
        agent = Agent.create(folder, "bench:instant", clients={"bench:instant": model}, **settings)
        card = agent.eval(cases, progress=progress)
    assert (card.score, card.errors) == (1, 0), card.results[0].evaluation


def time_a_turn():
    early, late = [], []
    for _ in range(5):
        evaluate(model := Instant(), 1, TURNS + 1)
        seconds = [after - before for before, after in pairwise(model.began)]
        early += seconds[14:25]
        late += seconds[194:205]
    first, second = (statistics.median(each) * 1000 for each in (early, late))
    print(f"A turn takes {first:.1f} ms at turn 20 and {second:.1f} ms at turn 200: {second / first:.2f} times.")


def watch_memory():
    evaluate(Instant(), ROLLOUTS, TURNS_A_ROLLOUT, readings := MemoryReadings())
    (few, first), (many, second) = readings.megabytes.items()
    print(f"Memory: {first:.0f} MB after {few} rollouts and {second:.0f} MB after {many}: {second / first:.2f} times.")


if __name__ == "__main__":
    time_a_turn()
    watch_memory()
