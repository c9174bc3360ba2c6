"""One instance of an environment. All its code runs on a thread of its own, within a time limit."""

import asyncio
import inspect
import json
import traceback
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, wait
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.rollouts import ToolBackend
from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.llm import ToolCall, ToolSpec
from agent_self_improvement.contracts.side_effects import is_experiment
from agent_self_improvement.contracts.tools import Arguments, RunContext, ToolRefusal
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.tools.environments.definition import EnvironmentClass
from agent_self_improvement.tools.function_tool import as_result, as_tool_errors
from agent_self_improvement.user_code.calling import OwnThread

GRACE = 1.1
"""A coroutine is cancelled just after its caller has given up on it, which frees the thread to close the instance."""


class EnvironmentFailure(InfrastructureError):
    code = "environment_failed"


class EnvironmentInstance:
    def __init__(
        self,
        definition: EnvironmentClass,
        case: Case,
        seconds: float,
        fallback: ToolBackend | None = None,
        *,
        in_experiment: bool = True,
    ) -> None:
        """`fallback` answers the tools that it does not have."""
        self.definition, self._case, self._seconds, self._fallback = definition, case, seconds, fallback
        self._context = RunContext(RunId.random(), None, None, case.variables, in_experiment)
        self._instance: Any = None
        self._is_stuck = self._is_closed = False
        self._thread = OwnThread()
        self._thread.submit(partial(is_experiment.set, in_experiment))

    async def start(self) -> None:
        await self._lifecycle("__init__", self._make)
        if enter := getattr(self._instance, "__aenter__", None) or getattr(self._instance, "__enter__", None):
            await self._lifecycle(enter.__name__, enter)

    async def close(self) -> None:
        try:
            if self._is_stuck:
                self._submit(self._release)  # It runs if the call that hangs ever ends.
            else:
                await self._lifecycle("close", self._release)
        finally:
            self._is_closed = True
            self._thread.stop()

    async def answer(self, call: ToolCall, spec: ToolSpec) -> str | None:
        if (tool := self.definition.tools.get(call.name)) is None:
            return await self._fallback.answer(call, spec) if self._fallback else None
        own, real = (set(each.parameters.get("properties", ())) for each in (tool.spec, spec))
        if lacking := sorted((real - own) & call.arguments.keys()):
            raise EnvironmentFailure(
                f"{self.definition.reference}.{call.name} stands in for a tool that has the argument {lacking[0]!r}, "
                "and does not take it. Give both the same arguments."
            )
        return await self.run_tool(call.name, call.arguments, self._context)

    async def run_tool(self, name: str, arguments: Arguments, context: RunContext) -> str:
        keywords = self.definition.tools[name].keywords(arguments, context)
        with as_tool_errors(name):
            return as_result(await self.acall(name, keywords))

    def keywords(self, name: str, arguments: Arguments) -> dict[str, Any]:
        return self.definition.tools[name].keywords(arguments, self._context)

    async def acall(self, name: str, keywords: dict[str, Any]) -> Any:
        """The tool's own value, or its own exception."""
        return await self._wait(name, partial(self.definition.tools[name].invoke, self._instance, keywords))

    def call(self, name: str, keywords: dict[str, Any]) -> Any:
        """As `acall`, for sync code."""
        outcome = self._submit(partial(self.definition.tools[name].invoke, self._instance, keywords))
        if not wait([outcome], self._seconds).done:
            raise self._hung(name)
        return outcome.result()

    async def state(self) -> JsonValue:
        if not self.definition.has_state:
            return None
        state = await self._lifecycle("state", lambda: self._instance.state())
        try:
            copy: JsonValue = json.loads(json.dumps(state, allow_nan=False))
        except (TypeError, ValueError, RecursionError) as error:
            raise EnvironmentFailure(
                f"{self.definition.reference}.state() returned what JSON cannot hold: {shorten(str(error), 120)}. "
                "Return only dicts, lists, text, numbers, booleans and None."
            ) from None
        return copy

    async def is_done(self) -> bool:
        return bool(await self._lifecycle("done", lambda: getattr(self._instance, "done", False) is True))

    async def state_after_expected_calls(self) -> JsonValue:
        """A call to a tool that it does not stand in for changes nothing."""
        for call in self._case.expected_calls or ():
            try:
                if call.name in self.definition.tools:
                    await self.run_tool(call.name, call.arguments, self._context)
            except ToolRefusal as refusal:
                raise EnvironmentFailure(
                    f"The expected call {call} fails in a fresh environment: {refusal} Correct the case."
                ) from None
        return await self.state()

    def _make(self) -> None:
        self._instance = self.definition.make(self._case)

    def _release(self) -> Any:
        instance, self._instance = self._instance, None
        if leave := getattr(instance, "__aexit__", None) or getattr(instance, "__exit__", None):
            return leave(None, None, None)
        closer = self.definition.closer
        return getattr(instance, closer)() if closer and instance is not None else None

    async def _lifecycle(self, name: str, work: Callable[[], Any]) -> Any:
        """Outside a tool, no exception can be the agent's doing."""
        try:
            return await self._wait(name, work)
        except EnvironmentFailure:
            raise
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            raise EnvironmentFailure(
                f"{self.definition.reference}.{name} raised {shorten(repr(error), 200)} "
                f"at {Path(frame.filename).name}, line {frame.lineno}. Fix the environment."
            ) from error

    async def _wait(self, name: str, work: Callable[[], Any]) -> Any:
        try:
            async with asyncio.timeout(self._seconds) as deadline:
                return await asyncio.wrap_future(self._submit(work))
        except asyncio.CancelledError:
            self._is_stuck = True  # Whoever cancelled must not wait for the call to end.
            raise
        except TimeoutError:
            if deadline.expired():
                raise self._hung(name) from None
            raise

    def _submit(self, work: Callable[[], Any]) -> Future[Any]:
        def bounded() -> Any:
            return asyncio.wait_for(result, self._seconds * GRACE) if inspect.isawaitable(result := work()) else result

        if self._is_closed:
            raise EnvironmentFailure("The environment was called after its rollout had ended. Do not keep it.")
        return self._thread.submit(bounded)

    def _hung(self, name: str) -> EnvironmentFailure:
        self._is_stuck = True
        return EnvironmentFailure(
            f"{self.definition.reference}.{name} gave no result in {self._seconds:g} s. "
            "Fix what it waits for, or raise limits.tool_seconds in asi.toml.",
            hung_tool=name,
        )


@asynccontextmanager
async def fresh_instance(
    definition: EnvironmentClass, seconds: float, case: Case, fallback: ToolBackend | None = None
) -> AsyncIterator[EnvironmentInstance]:
    instance = EnvironmentInstance(definition, case, seconds, fallback)
    try:
        await instance.start()
        yield instance
    except BaseException:
        with suppress(EnvironmentFailure):  # The first error is the one to report.
            await instance.close()
        raise
    await instance.close()
