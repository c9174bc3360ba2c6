"""Composing and validating chat prompts."""

from collections.abc import Collection
from dataclasses import dataclass

from agent_self_improvement.contracts.components.factories import PluginRegistry
from agent_self_improvement.contracts.components.prompts import PromptComposer, PromptValidator
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.prompts.composer import ChatComposer
from agent_self_improvement.prompts.validator import Validator


@dataclass(frozen=True)
class ChatPromptFactory:
    plugins: PluginRegistry

    def create_composer(self) -> PromptComposer:
        return ChatComposer()

    def create_validator(self, settings: Settings, secrets: Collection[str]) -> PromptValidator:
        return Validator(settings.gates, secrets)
