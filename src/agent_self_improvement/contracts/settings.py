"""The operator's settings, as `asi.toml` holds them. No change set can name any of them.

docs/reference/settings.md is generated from the docstrings here.
"""

from typing import Annotated, Self

from pydantic import Field, JsonValue, NonNegativeInt, PositiveFloat, PositiveInt, StringConstraints, model_validator

from agent_self_improvement.contracts.components.commands import COMMAND_SCORER
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import REFLECTION
from agent_self_improvement.contracts.stored.consolidation import MOST_EPISODES_A_RUN, REFLECTION_INPUT

Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
PluginName = Annotated[str, StringConstraints(pattern=r"^[\w-]+$")]


class ModelOptions(Record):
    """Overrides a provider's defaults for one model."""

    base_url: str | None = None
    """The URL of the model's server."""
    key_variable: str | None = None
    """The environment variable that holds the API key."""
    base_model: str | None = None
    """The provider's own name for the model behind a deployment or an alias. It gives the quirks and the price."""
    reasons: bool | None = None
    """Whether the model reasons before it answers, where `asi` does not know."""
    takes_temperature: bool | None = None
    """`false` for a model that refuses or ignores a temperature, where `asi` does not know."""
    native_tools: bool | None = None
    """`false` describes tools in a JSON schema, for a model with no tool calling of its own."""
    context_tokens: PositiveInt | None = None
    """The size of the model's context, in tokens."""
    max_output_tokens: PositiveInt | None = None
    """The longest reply, in tokens, with its reasoning."""
    concurrency: PositiveInt | None = None
    """The most [calls at a time](models.md#calls-at-a-time), live ones included. A `local:` model defaults to one, as
    each call needs memory for its own context.
    """
    usd_per_million_input: float | None = Field(None, ge=0)
    """Dollars per million input tokens. Set both prices."""
    usd_per_million_output: float | None = Field(None, ge=0)
    """Dollars per million output tokens."""
    usd_per_million_cached_input: float | None = Field(None, ge=0)
    """Dollars per million input tokens that are read from the provider's cache. The default is the full price."""


class Limits(Record):
    max_calls: int = Field(2000, ge=0)
    """The most model calls for one `improve`, `propose` or `approve`."""
    max_usd: float | None = Field(None, ge=0)
    """The most dollars for one `improve`, `propose` or `approve`."""
    concurrency: PositiveInt = 8
    """The most [calls at a time](models.md#calls-at-a-time) that a process's jobs make to one model, and the most cases
    that a worker scores at a time.
    """
    requests_per_minute: PositiveFloat | None = None
    """The most requests per minute to one model, from all processes together."""
    attempts: PositiveInt = 5
    """How many times one model call is attempted."""
    model_seconds: PositiveFloat = 120
    """How long a hosted model [may be silent](models.md#time-outs), and the time-out for one call by `asi` of your
    `entry` function or `command`.
    """
    tool_seconds: PositiveFloat = 60
    """The time-out for one tool call."""
    test_seconds: PositiveFloat = 120
    """The time-out for one run of pytest, or of a command as the scorer."""
    max_model_calls_a_step: PositiveInt = 8
    """The most model calls in one tool loop. The step fails beyond that."""
    max_turns: PositiveInt = 30
    """The most messages that a simulated user sends in one conversation. An agent that needs more scores 0."""
    runs_a_worker: PositiveInt = 8
    """The most runs that one worker handles at a time."""
    runs_a_server: PositiveInt = 256
    """The most run requests that one server handles at a time. Further ones get status 429."""
    queued_runs: PositiveInt = 10_000
    """The most runs in the queue. Further ones are refused."""
    requests_a_token: PositiveInt | None = None
    """The most requests per minute from one API token, across all servers."""


class PermissionSettings(Record):
    on_request: tuple[str, ...] | None = None
    """Further [tools that the agent may ask for](../operate/limits.md#tool-permissions). The default is every built-in
    tool.
    """
    approve: tuple[str, ...] = ()
    """Tools for which each call waits for a person's approval."""


class BreakerSettings(Record):
    """Limits for the [circuit breakers](runs.md#breakers)."""

    failures: PositiveInt = 20
    """How many failed runs in a row open the breaker."""
    cooldown_seconds: PositiveFloat = 60
    """How long the `failures` breaker stays open."""
    calls_a_run: PositiveInt = 500
    """The most model calls by one run and its sub-agents."""
    usd_a_run: PositiveFloat | None = None
    """The most dollars spent by one run and its sub-agents."""
    calls_a_day: PositiveInt | None = None
    """The most model calls by live runs in 24 hours."""
    usd_a_day: PositiveFloat | None = None
    """The most dollars spent by live runs in 24 hours."""
    steps_a_run: PositiveInt = 5000
    """The most steps by one run and its sub-agents."""
    children_a_run: NonNegativeInt = 25
    """The most sub-agents of one run, in total."""
    depth: NonNegativeInt = 3
    """How deeply sub-agents may nest."""
    identical_calls: PositiveInt = 5
    """How often one step may make the same tool call."""
    self_changes_an_hour: NonNegativeInt = 20
    """The most proposals and draft workflows by the agent in one hour."""


class MemorySettings(Record):
    facts_a_prompt: NonNegativeInt = 8
    """The most [facts](../production/memory.md) that are added to one prompt."""
    max_characters: int = Field(4000, ge=100)
    """The longest fact, in characters."""
    max_facts: PositiveInt = 100_000
    """The most shared facts. Beyond that, the least important are pruned."""
    max_facts_a_user: PositiveInt = 500
    """The most facts for one user, or for one session."""
    grace_days: float = Field(7, ge=0, le=36_500)
    """A new fact is not pruned for this long."""
    days: float = Field(365, gt=0, le=36_500)
    """How many days a fact from the agent or an end user lasts."""
    session_days: PositiveFloat = 30
    """How many days a session's facts last."""
    review_shared: bool = True
    """`false` lets the agent write shared facts from users' text and tool output without your review."""


class FeedbackSettings(Record):
    labels_a_user: NonNegativeInt = 25
    """The most cases that one end user's right answers may make."""
    trust_end_users: bool = False
    """`true` lets end users' labels count as proof, and be learned from without your review."""
    share_cases: bool = False
    """`true` lets a case from one end user's run be an example in other users' prompts."""


class ConfidenceSettings(Record):
    threshold: float | None = Field(None, ge=0, le=1)
    """From 0 to 1. A run with a lower [confidence score](confidence.md) asks a person."""
    record: bool = False
    """`true` records confidence scores even without a threshold."""
    samples: int = Field(3, ge=1, le=20)
    """Extra model calls for each score, 20 at most."""
    temperature: float = Field(0.8, gt=0, le=2)
    """The temperature of the samples, unless the version's own is higher."""

    @property
    def is_scoring(self) -> bool:
        return self.record or self.threshold is not None


class CycleSettings(Record):
    enabled: bool | None = None
    """Whether a worker starts [cycles](../production/cycles.md). By default, only for the built-in agent."""
    new_cases: PositiveInt = 20
    """How many new learn cases start a cycle."""
    recent_ratings: PositiveInt = 10
    """How many of the latest ratings are averaged."""
    fewest_ratings: PositiveInt = 5
    """The fewest ratings that can start a cycle."""
    rating_under: float = Field(0.7, ge=0, le=1)
    """A mean rating under this starts a cycle."""
    every_hours: float | None = Field(None, gt=0, le=100_000)
    """Starts a cycle this often, even if nothing else does."""
    cooldown_minutes: float = Field(30, ge=0, le=1_000_000)
    """The wait between the end of one cycle and the start of the next."""
    calls_a_day: PositiveInt = 2000
    """The most model calls by all cycles in 24 hours."""
    usd_a_day: PositiveFloat | None = None
    """The most dollars spent by all cycles in 24 hours."""


class TraceSettings(Record):
    services: tuple[str, ...] = ()
    """The `service.name` of each application whose [traces](../production/logs.md) are kept. The default is all."""


class InsightSettings(Record):
    max_calls: int = Field(150, ge=0)
    """The most model calls that [`asi insights`](../production/insights.md) makes. 0 uses no model."""


class ReflectionSettings(Record):
    episodes_a_run: int = Field(50, ge=0, le=MOST_EPISODES_A_RUN)
    """The most runs that one [reflection](../production/reflection.md) reads, at one model call each. From 0 to 400."""
    window: PositiveInt = 1000
    """How many of the latest runs a reflection considers."""
    procedure_runs: int = Field(3, ge=2)
    """How often a sequence of calls must have gone well to become a procedure."""
    habit_runs: int = Field(8, ge=3)
    """How often a sequence of calls must have gone well to be proposed as a habit."""
    reliability: float = Field(0.8, gt=0, le=1)
    """The share of the runs with that sequence that must have gone well."""


class SandboxSettings(Record):
    seconds: PositiveFloat = 5
    """The time limit for one piece of code."""
    memory_mb: PositiveInt = 128
    """The memory limit for one piece of code."""
    output_characters: PositiveInt = 20_000
    """The longest output. Longer printed text is cut, and a longer value is an error."""


class HttpSettings(Record):
    allow: tuple[Phrase, ...] = ()
    """The hosts that [`http_request`](tools.md#http_request) may reach."""
    private: tuple[Phrase, ...] = ()
    """Private addresses or networks that those hosts may resolve to."""
    max_bytes: PositiveInt = 100_000
    """The largest response body, both before and after decompression."""
    seconds: PositiveFloat = 20
    """The time-out for the whole call, including redirects."""


class McpServer(Record):
    """An [MCP server](../agents/tools.md#mcp-servers) whose tools the agent may be given."""

    command: tuple[str, ...] = ()
    """The program and its arguments."""
    url: str | None = None
    """The server's URL, in place of `command`."""
    variables: tuple[str, ...] = ()
    """The names of the environment variables that the command is given."""
    token_variable: str | None = None
    """The name of the environment variable that holds the URL's bearer token."""
    read_only: tuple[str, ...] = ()
    """The server's tools that change nothing. The server's own hints are not trusted."""
    idempotent: tuple[str, ...] = ()
    """The server's tools that are safe to call twice."""
    connect_seconds: PositiveFloat = 20
    """How long the server may take to start and answer."""

    @model_validator(mode="after")
    def _is_reached_one_way(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("an MCP server needs either `command` or `url`")
        return self


class Schedule(Record):
    """A run that a worker starts [on a schedule](../operate/workers.md#schedule-a-run)."""

    cron: str
    """When the run starts, as a cron line."""
    timezone: str = "UTC"
    """The time zone of the cron line."""
    input: Phrase
    """What the agent is asked."""
    workflow: str | None = None
    """A saved workflow to run. `asi:reflection` [learns from past runs](../production/reflection.md), and takes no
    `input` or `user`.
    """
    user: str | None = None
    """The end user that the run belongs to."""
    variables: dict[str, JsonValue] = {}
    """Values for the run's templates."""

    @model_validator(mode="before")
    @classmethod
    def _reflection_needs_no_input(cls, fields: object) -> object:
        if not isinstance(fields, dict) or fields.get("workflow") != REFLECTION:
            return fields
        if fields.get("user") is not None:
            raise ValueError(f"{REFLECTION} reads every user's runs, so remove `user`")
        return {"input": REFLECTION_INPUT, **fields}


class WebhookSettings(Record):
    """[The webhook](../operate/workers.md#get-notified). Without this section, nothing is sent."""

    url_variable: str
    """The environment variable that holds the webhook's URL."""
    secret_variable: str | None = None
    """The environment variable that holds the signing key."""

    @model_validator(mode="after")
    def _names_variables(self) -> Self:
        if not (self.url_variable.isidentifier() and (self.secret_variable or "none").isidentifier()):
            raise ValueError("give the name of an environment variable, and put the value there or in .env")
        return self


class EvidenceSettings(Record):
    heldout_share: float = Field(0.4, gt=0, lt=1)
    """The share of inputs that are held out. A change affects only later imports."""
    heldout_max: PositiveInt = 600
    """The most held-out cases in use at a time."""
    estimate_cases: NonNegativeInt = 200
    """The most held-out cases on which a proven gain is then [measured](statistics.md#the-size-of-the-gain). 0 turns
    that off.
    """
    margin: float = Field(0.05, ge=0, le=0.25)
    """How much lower a [cheaper change](statistics.md#cheaper-and-no-worse) may score. 0 turns that test off."""


class GateSettings(Record):
    always_review: bool = False
    """`true` makes even a proven change wait for your approval."""
    max_cost_ratio: PositiveFloat | None = None
    """The most that a change may multiply an answer's cost by."""
    allowed_models: tuple[Phrase, ...] = ()
    """Models that the optimiser may [switch to](../improve/changing-model.md) without asking you."""
    max_rule_characters: PositiveInt = 2000
    """The most characters in all learned rules together."""
    forbidden: tuple[Phrase, ...] = ()
    """Phrases that no change may contain, in any letter case or spacing."""
    required_sections: tuple[Phrase, ...] = ()
    """Markdown headings that a backstory may not lose."""
    locked_sections: tuple[Phrase, ...] = ()
    """Headings of the [sections that only you can change](prompts.md#sections-and-locks)."""
    required_tests: tuple[Phrase, ...] = ()
    """Tests that every proposal must pass: `tag:NAME`, a case's id or a pytest path."""
    extra: tuple[str, ...] = ()
    """Your own gates, by plugin name or as `module:name`. They run after the built-in ones."""


class PluginSettings(Record):
    """Names for step types and model providers in the agent's folder. Workflows and models use the names."""

    nodes: dict[PluginName, str] = {}
    """Step types, such as `shout = "steps:Shout"`."""
    providers: dict[PluginName, str] = {}
    """Model providers, such as `acme = "llm:ACME"`, which serves `acme:MODEL`."""


class Settings(Record):
    model: str
    """The agent's [model](../agents/models.md), unless a version names another."""
    base_url: str | None = None
    """The server's URL for `model`, and for other models of the same provider."""
    proposer_model: str | None = None
    """The model that studies failures and writes edits. The default is `model`."""
    judge_model: str | None = None
    """The model that the `judge` scorer uses. `asi init` sets it to the starting model."""
    user_model: str | None = None
    """The model that plays [the user in a scenario](../evaluate/conversations.md). The default is `model`."""
    environment: str | None = None
    """The class that [answers tool calls in evaluations](../evaluate/environments.md), as `module:Class`."""
    entry: str | None = None
    """[Your own function](../start/function.md), as `module:function`. It answers in place of `model`."""
    command: Phrase | None = None
    """[A shell command](../agents/commands.md) that answers in place of `model`. It runs with your permissions."""
    files: tuple[str, ...] = ()
    """[The files that hold the prompts](../start/files.md), by their paths from the agent's folder."""
    linked: tuple[str, ...] = ()
    """Folders that commands [use in place](../agents/commands.md#dependencies-and-large-folders), and so can change."""
    scorer: str = "exact"
    """The [scorer](../evaluate/scorers.md) of replies."""
    rubric: str | None = None
    """The judge's rubric, for cases with none of their own."""
    tools: tuple[str, ...] = ()
    """The [tools](../agents/tools.md) that the agent starts with."""
    optimizer: str = "default"
    """The optimizer that `improve` runs: `default`, `gepa`, another installed one, or `module:name`."""
    proposers: tuple[str, ...] | None = None
    """Which proposers `improve` asks. The default is all that are installed but `descriptions` and `gepa`."""
    embeddings: bool = True
    """`false` never loads or downloads the embedding model."""
    shortcuts: bool = False
    """`true` lets [a classifier](search.md#shortcuts) answer in place of the model, to save money."""
    summarise_history: bool = True
    """Whether turns that do not fit the prompt are [summarised](prompts.md#summaries-of-long-conversations) or dropped.
    """
    watch: bool = True
    """Whether a version with clearly lower ratings is [rolled back](../production/ab-tests.md#automatic-rollback)."""
    profile: str = "default"
    """The [profile](../extend/profiles.md), which chooses the agent's components."""
    database: str | None = None
    """A SQLite or [PostgreSQL](../operate/postgresql.md) URL. The default is `.asi/store.db`. `ASI_DATABASE_URL`
    overrides it.
    """
    retention_days: float | None = Field(None, gt=0, le=36_500)
    """How many days finished runs are [kept](../operate/privacy.md#delete-old-runs). The default is for ever."""
    limits: Limits = Limits()
    feedback: FeedbackSettings = FeedbackSettings()
    confidence: ConfidenceSettings = ConfidenceSettings()
    cycles: CycleSettings = CycleSettings()
    traces: TraceSettings = TraceSettings()
    insights: InsightSettings = InsightSettings()
    reflection: ReflectionSettings = ReflectionSettings()
    memory: MemorySettings = MemorySettings()
    evidence: EvidenceSettings = EvidenceSettings()
    gates: GateSettings = GateSettings()
    permissions: PermissionSettings = PermissionSettings()
    breakers: BreakerSettings = BreakerSettings()
    sandbox: SandboxSettings = SandboxSettings()
    http: HttpSettings = HttpSettings()
    plugins: PluginSettings = PluginSettings()
    webhook: WebhookSettings | None = None
    models: dict[str, ModelOptions] = {}
    mcp: dict[str, McpServer] = {}
    schedules: dict[str, Schedule] = {}

    @property
    def is_wrapped(self) -> bool:
        """The user's own function or command answers, and calls its model itself."""
        return bool(self.entry or self.command)

    @property
    def runs_commands(self) -> bool:
        return bool(self.command) or self.scorer.startswith(COMMAND_SCORER)
