"""Typed ids. Each is a non-empty string, so it prints, sorts and stores as one."""

import secrets
from typing import ClassVar, Self

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from agent_self_improvement.contracts.records import digest


class Id(str):
    prefix: ClassVar[str]
    digits: ClassVar[int] = 20

    def __new__(cls, value: str) -> Self:
        if not value.strip():
            raise ValueError(f"{cls.__name__} cannot be empty")
        return super().__new__(cls, value)

    @classmethod
    def random(cls) -> Self:
        return cls(f"{cls.prefix}_{secrets.token_hex(cls.digits // 2)}")

    @classmethod
    def of(cls, *content: object) -> Self:
        """The id that this content has in every store."""
        return cls(f"{cls.prefix}_{digest(*content)[: cls.digits]}")

    @classmethod
    def __get_pydantic_core_schema__(cls, source: type, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(cls, core_schema.str_schema())


class AgentId(Id):
    prefix = "agent"


class ArtifactId(Id):
    """Names a prompt, a tool or any other piece of an agent."""

    prefix, digits = "art", 32


class VersionId(Id):
    prefix, digits = "ver", 32


class RunId(Id):
    prefix = "run"

    @classmethod
    def of_trace(cls, trace_id: str) -> Self:
        return cls.of("trace", trace_id)


class QuestionId(Id):
    prefix, digits = "q", 14


class FactId(Id):
    prefix, digits = "fact", 14


class InsightId(Id):
    prefix, digits = "ins", 10


class CycleId(Id):
    prefix, digits = "cycle", 10


class EpicId(Id):
    prefix, digits = "epic", 10


class TaskId(Id):
    prefix, digits = "task", 10


class FeedbackId(Id):
    prefix = "fb"


class CaseId(Id):
    prefix, digits = "case", 14


class EvaluationId(Id):
    prefix = "eval"


class ExperimentId(Id):
    prefix = "exp"


class ProposalId(Id):
    prefix, digits = "prop", 10


class LiveTestId(Id):
    prefix, digits = "live", 10
