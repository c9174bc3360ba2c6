"""The operator's settings, as `asi.toml` holds them. No change set can name any of them."""

from typing import Annotated, Self

from pydantic import Field, JsonValue, NonNegativeInt, PositiveFloat, PositiveInt, StringConstraints, model_validator

from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.reflection import MOST_EPISODES_A_RUN, REFLECTION_INPUT
from agent_self_improvement.contracts.runs import REFLECTION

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
    runs_a_worker: PositiveInt = 8


class PermissionSettings(Record):
    on_request: tuple[str, ...] | None = None
    """Tools that a person may grant when the agent asks. None is every built-in one."""
    approve: tuple[str, ...] = ()
    """Tools of which each call waits for a person."""


class BreakerSettings(Record):
    failures: PositiveInt = 20
    cooldown_seconds: PositiveFloat = 60
    calls_a_run: PositiveInt = 500
    usd_a_run: PositiveFloat | None = None
    calls_a_day: PositiveInt | None = None
    usd_a_day: PositiveFloat | None = None
    steps_a_run: PositiveInt = 5000
    children_a_run: NonNegativeInt = 25
    depth: NonNegativeInt = 3
    identical_calls: PositiveInt = 5
    self_changes_an_hour: NonNegativeInt = 20


class MemorySettings(Record):
    facts_a_prompt: NonNegativeInt = 8
    max_characters: int = Field(4000, ge=100)
    max_facts: PositiveInt = 100_000
    max_facts_a_user: PositiveInt = 500
    grace_days: float = Field(7, ge=0, le=36_500)
    days: float = Field(365, gt=0, le=36_500)
    session_days: PositiveFloat = 30
    review_shared: bool = True


class FeedbackSettings(Record):
    labels_a_user: NonNegativeInt = 25
    trust_end_users: bool = False


class ConfidenceSettings(Record):
    threshold: float | None = Field(None, ge=0, le=1)
    record: bool = False
    """Scores runs even with no threshold."""
    samples: int = Field(3, ge=1, le=20)
    temperature: float = Field(0.8, gt=0, le=2)

    @property
    def is_scoring(self) -> bool:
        return self.record or self.threshold is not None


class CycleSettings(Record):
    enabled: bool = True
    new_cases: PositiveInt = 20
    recent_ratings: PositiveInt = 10
    fewest_ratings: PositiveInt = 5
    rating_under: float = Field(0.7, ge=0, le=1)
    every_hours: float | None = Field(None, gt=0, le=100_000)
    cooldown_minutes: float = Field(30, ge=0, le=1_000_000)
    calls_a_day: PositiveInt = 2000
    usd_a_day: PositiveFloat | None = None


class ReflectionSettings(Record):
    episodes_a_run: int = Field(50, ge=0, le=MOST_EPISODES_A_RUN)
    window: PositiveInt = 1000
    procedure_runs: int = Field(3, ge=2)
    habit_runs: int = Field(8, ge=3)
    reliability: float = Field(0.8, gt=0, le=1)


class SandboxSettings(Record):
    seconds: PositiveFloat = 5
    memory_mb: PositiveInt = 128
    output_characters: PositiveInt = 20_000


class HttpSettings(Record):
    allow: tuple[Phrase, ...] = ()
    """Hosts, each as `name`, `*.name` or `*`, with or without a port."""
    private: tuple[Phrase, ...] = ()
    """Private addresses or networks that an allowed name may resolve to."""
    max_bytes: PositiveInt = 100_000
    seconds: PositiveFloat = 20


class McpServer(Record):
    command: tuple[str, ...] = ()
    url: str | None = None
    variables: tuple[str, ...] = ()
    """The names of the environment variables that the command is given."""
    token_variable: str | None = None
    """The name of the environment variable that holds the URL's bearer token."""
    read_only: tuple[str, ...] = ()
    idempotent: tuple[str, ...] = ()
    """What a server says of its own tools is only a hint, so the operator says it here."""
    connect_seconds: PositiveFloat = 20

    @model_validator(mode="after")
    def _is_reached_one_way(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("an MCP server needs either `command` or `url`")
        return self


class Schedule(Record):
    cron: str
    timezone: str = "UTC"
    input: Phrase
    workflow: str | None = None
    user: str | None = None
    variables: dict[str, JsonValue] = {}

    @model_validator(mode="before")
    @classmethod
    def _reflection_needs_no_input(cls, fields: object) -> object:
        if not isinstance(fields, dict) or fields.get("workflow") != REFLECTION:
            return fields
        if fields.get("user") is not None:
            raise ValueError(f"{REFLECTION} reads every user's runs, so remove `user`")
        return {"input": REFLECTION_INPUT, **fields}


class WebhookSettings(Record):
    url_variable: str
    secret_variable: str | None = None

    @model_validator(mode="after")
    def _names_variables(self) -> Self:
        if not (self.url_variable.isidentifier() and (self.secret_variable or "none").isidentifier()):
            raise ValueError("give the name of an environment variable, and put the value there or in .env")
        return self


class EvidenceSettings(Record):
    heldout_share: float = Field(0.4, gt=0, lt=1)
    heldout_max: PositiveInt = 600
    margin: float = Field(0.05, ge=0, le=0.25)
    """How much worse a cheaper version may be. 0 lets none win by being cheaper."""


class GateSettings(Record):
    always_review: bool = False
    max_cost_ratio: PositiveFloat | None = None
    allowed_models: tuple[Phrase, ...] = ()
    """Those that a search may move the agent to, with no person asked."""
    max_rule_characters: PositiveInt = 2000
    forbidden: tuple[Phrase, ...] = ()
    required_sections: tuple[Phrase, ...] = ()
    locked_sections: tuple[Phrase, ...] = ()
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
    shortcuts: bool = True
    summarise_history: bool = True
    watch: bool = True
    """Rolls a promotion back when live ratings show clear harm."""
    profile: str = "default"
    database: str | None = None
    retention_days: float | None = Field(None, gt=0, le=36_500)
    limits: Limits = Limits()
    feedback: FeedbackSettings = FeedbackSettings()
    confidence: ConfidenceSettings = ConfidenceSettings()
    cycles: CycleSettings = CycleSettings()
    reflection: ReflectionSettings = ReflectionSettings()
    memory: MemorySettings = MemorySettings()
    evidence: EvidenceSettings = EvidenceSettings()
    gates: GateSettings = GateSettings()
    permissions: PermissionSettings = PermissionSettings()
    breakers: BreakerSettings = BreakerSettings()
    sandbox: SandboxSettings = SandboxSettings()
    http: HttpSettings = HttpSettings()
    webhook: WebhookSettings | None = None
    models: dict[str, ModelOptions] = {}
    mcp: dict[str, McpServer] = {}
    schedules: dict[str, Schedule] = {}
