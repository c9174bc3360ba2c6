"""The operator's settings, as `asi.toml` holds them. No change set can name any of them."""

from typing import Annotated

from pydantic import Field, PositiveFloat, PositiveInt, StringConstraints

from agent_self_improvement.contracts.records import Record

Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class ModelOptions(Record):
    """Overrides a provider's defaults for one model."""

    base_url: str | None = None
    key_variable: str | None = None
    native_tools: bool | None = None
    context_tokens: PositiveInt | None = None
    max_output_tokens: PositiveInt | None = None
    usd_per_million_input: float | None = Field(None, ge=0)
    usd_per_million_output: float | None = Field(None, ge=0)


class Limits(Record):
    max_calls: int = Field(2000, ge=0)
    max_usd: float | None = Field(None, ge=0)
    concurrency: PositiveInt = 8
    requests_per_minute: PositiveFloat | None = None
    attempts: PositiveInt = 5
    model_seconds: PositiveFloat = 120
    tool_seconds: PositiveFloat = 60
    test_seconds: PositiveFloat = 120
    max_model_calls_a_step: PositiveInt = 8


class EvidenceSettings(Record):
    heldout_share: float = Field(0.4, gt=0, lt=1)
    heldout_max: PositiveInt = 600


class GateSettings(Record):
    always_review: bool = False
    max_cost_ratio: PositiveFloat | None = None
    max_rule_characters: PositiveInt = 2000
    forbidden: tuple[Phrase, ...] = ()
    required_sections: tuple[Phrase, ...] = ()
    required_tests: tuple[Phrase, ...] = ()
    extra: tuple[str, ...] = ()


class Settings(Record):
    model: str
    base_url: str | None = None
    proposer_model: str | None = None
    judge_model: str | None = None
    scorer: str = "exact"
    rubric: str | None = None
    tools: tuple[str, ...] = ()
    proposers: tuple[str, ...] | None = None
    embeddings: bool = True
    profile: str = "default"
    database: str | None = None
    limits: Limits = Limits()
    evidence: EvidenceSettings = EvidenceSettings()
    gates: GateSettings = GateSettings()
    models: dict[str, ModelOptions] = {}
