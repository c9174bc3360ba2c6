"""Turns each request to a model into an event that holds only what the run has not sent before."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Generic, TypeVar

from agent_self_improvement.contracts.events import EarlierTurn, ModelRequested, Slice
from agent_self_improvement.contracts.llm import LlmRequest, Message, ToolSpec
from agent_self_improvement.contracts.records import Record

Item = TypeVar("Item", bound=Record)


class RequestEncoder:
    def __init__(self) -> None:
        self._messages = _Interner[Message | EarlierTurn]()
        self._tools = _Interner[ToolSpec]()

    def note(self, event: ModelRequested) -> None:
        self._messages.add(event.new_messages)
        self._tools.add(event.new_tools)

    def encode(
        self, step: str, request: LlmRequest, earlier_turns: Mapping[int, EarlierTurn], sources: Collection[str]
    ) -> ModelRequested:
        """`earlier_turns` maps the `id()` of each message that another run holds. Log the event before the next."""
        sent = [earlier_turns.get(id(it), it) for it in request.messages] if earlier_turns else request.messages
        new_messages, messages = self._messages.encode(sent)
        new_tools, tools = self._tools.encode(request.tools)
        return ModelRequested(
            step=step,
            model=request.model,
            new_messages=new_messages,
            new_tools=new_tools,
            messages=messages,
            tools=tools,
            sources=tuple(sorted(sources)) if new_messages else (),
        )


class _Interner(Generic[Item]):
    """Numbers items in the order in which they were first logged."""

    def __init__(self) -> None:
        self._positions: dict[str, int] = {}
        self._count = 0  # Erased items are all alike, so there can be more items than positions.

    def add(self, items: Iterable[Item]) -> None:
        for item in items:
            self._positions[_key(item)] = self._count
            self._count += 1

    def encode(self, items: Iterable[Item]) -> tuple[tuple[Item, ...], tuple[Slice, ...]]:
        """The items that are new, and the positions that all of them have once those are added."""
        new: list[Item] = []
        positions = []
        for item in items:
            position = self._positions.get(_key(item))
            if position is None:
                position = self._count + len(new)
                new.append(item)
            positions.append(position)
        return tuple(new), _as_slices(positions)


def _key(item: Record) -> str:
    return item.fingerprint if type(item) is Message else item.model_dump_json()


def _as_slices(positions: Sequence[int]) -> tuple[Slice, ...]:
    breaks = [at for at in range(1, len(positions)) if positions[at] != positions[at - 1] + 1]
    bounds = pairwise([0, *breaks, len(positions)]) if positions else ()
    return tuple(_slice(positions[first], positions[end - 1] + 1) for first, end in bounds)


@lru_cache(maxsize=4096)
def _slice(start: int, stop: int) -> Slice:
    """A conversation's requests mostly repeat the slices of the one before."""
    return Slice(start=start, stop=stop)
