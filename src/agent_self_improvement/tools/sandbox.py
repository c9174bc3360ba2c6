"""Runs code that a model wrote in Monty: a fresh process each time, with no files, environment or network."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

from pydantic import JsonValue
from pydantic_core import from_json, to_json

from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.contracts.settings import SandboxSettings
from agent_self_improvement.contracts.tools import CodeResult

GRACE_SECONDS = 2
NO_WAY_OUT = "The sandbox has no files, environment or network."
MOST_AT_ONCE = 4

_slots: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()


@dataclass
class _Observer:
    room: int
    printed: str = ""
    reached_out: bool = False

    def hear(self, stream: str, text: str) -> None:
        self.printed += text[: self.room + 1 - len(self.printed)]

    def refuse(self, *, name: str, args: tuple[Any, ...], **rest: Any) -> NoReturn:
        if name == "Path.read_text" and str(args[0]).endswith(".py"):
            raise FileNotFoundError(NO_WAY_OUT)  # This is how Monty looks for a module that it lacks.
        self.reached_out = True
        raise PermissionError(NO_WAY_OUT)


@dataclass(frozen=True)
class MontySandbox:
    limits: SandboxSettings

    async def run(self, code: str, inputs: Mapping[str, JsonValue] | None = None) -> CodeResult:
        import pydantic_monty as monty

        seen, value, error = _Observer(self.limits.output_characters), None, None
        try:
            value = self._as_json(await self._feed(code, inputs or {}, seen))
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as fault:
            error = fault.display()[-self.limits.output_characters :]
        except monty.MontyCrashedError as crash:
            cause = f"took over {self.limits.seconds:g} s" if crash.timed_out else "crashed the sandbox"
            error = f"The code {cause}. Do less work, or use less memory."
        except (ValueError, RecursionError, monty.MontyConversionError) as fault:
            error = f"The code's result cannot be returned: {fault}"
        except (monty.MontyError, OSError) as fault:
            raise InfrastructureError(f"The sandbox could not start: {fault}. Reinstall pydantic-monty.") from fault
        cut = f"\n[Cut at {seen.room:,} characters. Print less.]" if len(seen.printed) > seen.room else ""
        return CodeResult(
            printed=seen.printed[: seen.room] + cut, value=value, error=error, reached_out=seen.reached_out
        )

    async def _feed(self, code: str, inputs: Mapping[str, JsonValue], seen: _Observer) -> object:
        from pydantic_monty import AsyncMonty, ResourceLimits

        seconds = self.limits.seconds
        limits = ResourceLimits(max_feed_duration_secs=seconds, max_memory=self.limits.memory_mb * 2**20)
        names = {name: value for name, value in inputs.items() if name.isidentifier() and name in code}
        async with (
            _slots.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(MOST_AT_ONCE)),
            AsyncMonty(max_processes=1, request_timeout=seconds + GRACE_SECONDS) as pool,
            pool.checkout(limits=limits, os_policy={"sleep": "zero"}) as session,
        ):
            return await session.feed_run(code, inputs=names, print_callback=seen.hear, os=seen.refuse)

    def _as_json(self, value: object) -> JsonValue:
        text = to_json(value, fallback=str, inf_nan_mode="strings").decode()
        if len(text) > self.limits.output_characters:
            raise ValueError(f"it is over {self.limits.output_characters:,} characters (sandbox.output_characters).")
        converted: JsonValue = from_json(text)
        return converted
