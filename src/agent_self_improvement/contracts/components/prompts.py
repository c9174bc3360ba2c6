"""Turning a version and a task into messages, and checking what a change does to the prompt."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from pydantic import JsonValue

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.components.context import ContextPack
from agent_self_improvement.contracts.llm import Message

Variables = Mapping[str, JsonValue]


class PromptComposer(Protocol):
    def render(self, template: str, variables: Variables) -> str:
        """Raises AgentFailure when the template cannot be filled."""

    def evaluate(self, template: str, variables: Variables) -> JsonValue:
        """As `render`, but a single `{{ expression }}` gives its value, of whatever type."""

    def fill(self, text: str, variables: Variables) -> str:
        """Fills the `{{ name }}` placeholders of a plain text. One with no value stays as typed."""

    def as_one_text(self, messages: Sequence[Message]) -> str:
        """The opening of a chat, for a library that takes only instructions."""

    def user_message(self, blueprint: Blueprint, text: str, variables: Variables) -> str: ...

    def unfilled(self, blueprint: Blueprint, variables: Variables) -> list[str]:
        """The backstory's placeholders that have no value, and so stay as typed."""

    def compose(self, blueprint: Blueprint, pack: ContextPack, message: str, variables: Variables) -> list[Message]:
        """The fixed part first, so that prefix caches work, and `message` last."""


class PromptValidator(Protocol):
    def secrets_in(self, text: str) -> list[str]: ...

    def forbidden_in(self, text: str) -> list[str]: ...

    def check_template(self, template: str) -> None:
        """Raises InputError when it does not parse."""

    def check_bounded(self, templates: Iterable[str], /) -> None:
        """Raises InputError unless filling all these is sure to be quick."""

    def steps_read(self, template: str) -> set[str]:
        """Each NAME that it uses as `steps.NAME`."""

    def variables_read(self, blueprint: Blueprint, step_templates: Iterable[str], /) -> set[str]:
        """The names that the version's prompts and these templates fill in."""

    def losses(self, baseline: Blueprint, candidate: Blueprint) -> list[str]:
        """The required sections and template variables that the candidate lacks, each as a phrase."""
