"""What the settings put around the agent in a rollout: its environment, and its user."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass

from pydantic import JsonValue

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.rollouts import ToolBackend, User
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.llm import LlmClient, ModelCatalog
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.evals.rollouts import users
from agent_self_improvement.evals.rollouts.rollout import cache_scope
from agent_self_improvement.runtime.tool_backends import RecordedTools
from agent_self_improvement.tools.environments.definition import EnvironmentClass
from agent_self_improvement.tools.environments.instance import fresh_instance


@dataclass(frozen=True)
class Simulation:
    settings: Settings
    llm: LlmClient
    catalog: ModelCatalog
    definition: EnvironmentClass | None

    @property
    def user_model(self) -> str:
        return self.settings.user_model or self.settings.model

    @asynccontextmanager
    async def environment(self, case: Case) -> AsyncIterator[ToolBackend]:
        """The case's recorded results answer for any tool that the environment lacks."""
        recorded = RecordedTools(case.recordings)
        if self.definition is None:
            yield recorded
            return
        async with fresh_instance(self.definition, self.settings.limits.tool_seconds, case, recorded) as instance:
            yield instance

    async def expected_state(self, case: Case) -> JsonValue:
        assert self.definition, "only an agent with an environment is given this"
        async with fresh_instance(self.definition, self.settings.limits.tool_seconds, case) as instance:
            return await instance.state_after_expected_calls()

    def user(self, case: Case, tool_names: Collection[str], job: Job) -> User | None:
        if not case.is_conversation:
            return None
        names, most_turns = {*tool_names, *self.tool_names}, self.settings.limits.max_turns
        played = users.SimulatedUser(self.llm, self.user_model, most_turns, case, names, cache_scope(case, job), job)
        return users.ScriptedUser([*filter(None, [case.input]), *case.follow_ups], played if case.scenario else None)

    @property
    def tool_names(self) -> Collection[str]:
        return self.definition.tools.keys() if self.definition else ()

    def fingerprint(self, case: Case) -> tuple[object, ...]:
        """What else a result depends on, if a model plays the user. The environment's code counts as the tools'."""
        if not case.scenario:
            return ()
        endpoint = self.catalog.describe(self.user_model)
        model = endpoint.model, endpoint.base_url, endpoint.max_output_tokens
        return model, self.settings.limits.max_turns, users.BRIEF, users.STANDING
