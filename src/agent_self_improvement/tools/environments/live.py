"""An environment's tools in live runs, for an agent that has no others. This is for trying the agent out."""

import asyncio
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.errors import unknown
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.tools import Arguments, RunContext, Tool, ToolTraits
from agent_self_improvement.tools.environments.definition import EnvironmentClass
from agent_self_improvement.tools.environments.instance import EnvironmentFailure, EnvironmentInstance

MOST_OPEN = 64


@dataclass
class LiveEnvironments:
    """Each session has an instance, and so has each run with no session. The longest unused is closed first."""

    definition: EnvironmentClass
    seconds: float
    _open: OrderedDict[object, EnvironmentInstance] = field(default_factory=OrderedDict)
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def tool(self, name: str) -> Tool:
        if name not in self.definition.tools:
            raise unknown(f"tool of {self.definition.reference}", name, self.definition.tools)
        return _LiveTool(self, name)

    async def instance_for(self, context: RunContext) -> EnvironmentInstance:
        key = context.user, context.session or context.run_id
        async with self._lock:
            if key not in self._open:
                self._open[key] = await self._start(context)
            self._open.move_to_end(key)
            if len(self._open) > MOST_OPEN:
                with suppress(EnvironmentFailure):
                    await self._open.popitem(last=False)[1].close()
            return self._open[key]

    async def _start(self, context: RunContext) -> EnvironmentInstance:
        text, variables = "\n".join(context.host.inputs), dict(context.variables)
        case = Case(id=CaseId.of(context.run_id), group=context.run_id, input=text, variables=variables)
        instance = EnvironmentInstance(self.definition, case, self.seconds, in_experiment=False)
        try:
            await instance.start()
        except BaseException:
            await instance.close()
            raise
        return instance


class _LiveTool:
    traits = ToolTraits()

    def __init__(self, environments: LiveEnvironments, name: str) -> None:
        self._environments, self._tool = environments, environments.definition.tools[name]
        self.spec = self._tool.spec

    async def prepare(self) -> None:
        pass

    check = prepare

    def validate(self, arguments: Arguments) -> None:
        self._tool.keywords(arguments)

    async def call(self, arguments: Arguments, context: RunContext) -> str:
        instance = await self._environments.instance_for(context)
        return await instance.run_tool(self.spec.name, arguments, context)
