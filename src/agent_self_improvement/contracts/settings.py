"""The operator's settings, as `asi.toml` holds them. No change set can name any of them.

docs/settings.md is generated from the docstrings here.
"""

from typing import Annotated, Self

from pydantic import Field, JsonValue, NonNegativeInt, PositiveFloat, PositiveInt, StringConstraints, model_validator

from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.runs import REFLECTION
from agent_self_improvement.contracts.stored.consolidation import MOST_EPISODES_A_RUN, REFLECTION_INPUT

Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
PluginName = Annotated[str, StringConstraints(pattern=r"^[\w-]+$")]


class ModelOptions(Record):
    """Overrides a provider's defaults for one model."""

    base_url: str | None = None
    """Its server."""
    key_variable: str | None = None
    """The environment variable that holds its key."""
    native_tools: bool | None = None
    """`false` calls tools through a JSON schema."""
    context_tokens: PositiveInt | None = None
    """The size of its context."""
    max_output_tokens: PositiveInt | None = None
    """The longest reply."""
    concurrency: PositiveInt | None = None
    """Calls at once. A `local:` model takes one unless told, as each needs memory for a context of its own."""
    usd_per_million_input: float | None = Field(None, ge=0)
    """With the next, it sets a price."""
    usd_per_million_output: float | None = Field(None, ge=0)
    """Dollars for a million tokens of reply."""


class Limits(Record):
    max_calls: int = Field(2000, ge=0)
    """Model calls for one `improve`, `propose` or `approve`."""
    max_usd: float | None = Field(None, ge=0)
    """Dollars for the same."""
    concurrency: PositiveInt = 8
    """Calls in flight to one model from one process, and cases that one worker grades at once. A server's own
    requests have as many again.
    """
    requests_per_minute: PositiveFloat | None = None
    """For one model, from all processes together."""
    attempts: PositiveInt = 5
    """Tries for one model call."""
    model_seconds: PositiveFloat = 120
    """For one attempt at a hosted model, or one call that `asi` makes of an `entry` function."""
    tool_seconds: PositiveFloat = 60
    """For one tool call."""
    test_seconds: PositiveFloat = 120
    """For one run of pytest."""
    max_model_calls_a_step: PositiveInt = 8
    """Ends a model/tool loop."""
    runs_a_worker: PositiveInt = 8
    """Runs that one `asi worker` has under way."""
    runs_a_server: PositiveInt = 256
    """Requests for a run that one server has under way. Past that, it replies with 429."""
    queued_runs: PositiveInt = 10_000
    """Runs that may wait in the queue. Past that, more are refused."""
    requests_a_token: PositiveInt | None = None
    """Requests a minute from one token, to all servers together."""


class PermissionSettings(Record):
    on_request: tuple[str, ...] | None = None
    """[What the agent may ask for](protection.md#permissions), beyond `tools`. The default is every built-in tool."""
    approve: tuple[str, ...] = ()
    """Tools of which each call waits for a person."""


class BreakerSettings(Record):
    """The [circuit breakers](protection.md#circuit-breakers)."""

    failures: PositiveInt = 20
    """Failed runs in a row."""
    cooldown_seconds: PositiveFloat = 60
    """How long that breaker stays open."""
    calls_a_run: PositiveInt = 500
    """Model calls by a run and its children."""
    usd_a_run: PositiveFloat | None = None
    """Dollars for the same."""
    calls_a_day: PositiveInt | None = None
    """Model calls by live runs in 24 hours."""
    usd_a_day: PositiveFloat | None = None
    """Dollars for the same."""
    steps_a_run: PositiveInt = 5000
    """Steps by a run and its children."""
    children_a_run: NonNegativeInt = 25
    """Children of one run, in all."""
    depth: NonNegativeInt = 3
    """How deep children may nest."""
    identical_calls: PositiveInt = 5
    """The same tool call, in one step."""
    self_changes_an_hour: NonNegativeInt = 20
    """Proposals and drafts by the agent."""


class MemorySettings(Record):
    facts_a_prompt: NonNegativeInt = 8
    """The most [facts](memory.md) that are recalled unasked."""
    max_characters: int = Field(4000, ge=100)
    """Of one value."""
    max_facts: PositiveInt = 100_000
    """Shared facts, past which some are pruned."""
    max_facts_a_user: PositiveInt = 500
    """The same for one user, and for one session."""
    grace_days: float = Field(7, ge=0, le=36_500)
    """A new fact is not pruned for this long."""
    days: float = Field(365, gt=0, le=36_500)
    """How long the agent's and end users' facts last."""
    session_days: PositiveFloat = 30
    """The same in a session."""
    review_shared: bool = True
    """`false` lets the agent share what it heard from users and tools, unreviewed."""


class FeedbackSettings(Record):
    labels_a_user: NonNegativeInt = 25
    """The most cases that one end user's right answers may make."""
    trust_end_users: bool = False
    """`true` lets their labels be proof, and be learned from with no review."""
    share_cases: bool = False
    """`true` lets a case from one end user's run be an example in other users' prompts."""


class ConfidenceSettings(Record):
    threshold: float | None = Field(None, ge=0, le=1)
    """From 0 to 1. A run whose [score](guidance.md) is lower asks a person."""
    record: bool = False
    """Scores runs even with no threshold."""
    samples: int = Field(3, ge=1, le=20)
    """Extra model calls for each score, 20 at most."""
    temperature: float = Field(0.8, gt=0, le=2)
    """For those calls, unless the version's own is higher."""

    @property
    def is_scoring(self) -> bool:
        return self.record or self.threshold is not None


class CycleSettings(Record):
    enabled: bool | None = None
    """Whether a worker starts [cycles](learning.md#cycles). By default it does, unless the agent is an `entry`."""
    new_cases: PositiveInt = 20
    """New learn cases that start one."""
    recent_ratings: PositiveInt = 10
    """The most ratings that are averaged."""
    fewest_ratings: PositiveInt = 5
    """The fewest."""
    rating_under: float = Field(0.7, ge=0, le=1)
    """The mean under which a cycle starts."""
    every_hours: float | None = Field(None, gt=0, le=100_000)
    """Starts one regardless."""
    cooldown_minutes: float = Field(30, ge=0, le=1_000_000)
    """From the end of one to the start of the next."""
    calls_a_day: PositiveInt = 2000
    """For all cycles in 24 hours."""
    usd_a_day: PositiveFloat | None = None
    """Dollars for the same."""


class ReflectionSettings(Record):
    episodes_a_run: int = Field(50, ge=0, le=MOST_EPISODES_A_RUN)
    """The most that one [reflection](reflection.md) has a model read, at one call each. From 0 to 400."""
    window: PositiveInt = 1000
    """How many of the latest runs it looks at."""
    procedure_runs: int = Field(3, ge=2)
    """How often a sequence of calls must have gone well to become a procedure."""
    habit_runs: int = Field(8, ge=3)
    """The same for a habit."""
    reliability: float = Field(0.8, gt=0, le=1)
    """The share of the runs with that sequence that must have gone well."""


class SandboxSettings(Record):
    seconds: PositiveFloat = 5
    """For one piece of code."""
    memory_mb: PositiveInt = 128
    """For the same."""
    output_characters: PositiveInt = 20_000
    """More printed text is cut. A larger value is an error."""


class HttpSettings(Record):
    allow: tuple[Phrase, ...] = ()
    """The hosts that [`http_request`](tools.md#http_request) may reach."""
    private: tuple[Phrase, ...] = ()
    """Private addresses or networks that they may resolve to."""
    max_bytes: PositiveInt = 100_000
    """Of a body, before and after it is unpacked."""
    seconds: PositiveFloat = 20
    """For the whole call, with its redirects."""


class McpServer(Record):
    """An [MCP server](tools.md#mcp-servers) whose tools the agent may be given."""

    command: tuple[str, ...] = ()
    """The program and its arguments."""
    url: str | None = None
    """Or else its address."""
    variables: tuple[str, ...] = ()
    """The names of the environment variables that the command is given."""
    token_variable: str | None = None
    """The name of the environment variable that holds the URL's bearer token."""
    read_only: tuple[str, ...] = ()
    """Its tools that change nothing. What a server says of its own tools is only a hint, so you say it here."""
    idempotent: tuple[str, ...] = ()
    """Its tools that may be called twice."""
    connect_seconds: PositiveFloat = 20
    """For it to start and answer."""

    @model_validator(mode="after")
    def _is_reached_one_way(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("an MCP server needs either `command` or `url`")
        return self


class Schedule(Record):
    """A run that [a worker](runs.md#the-worker) starts by the clock."""

    cron: str
    """When it runs."""
    timezone: str = "UTC"
    """That of the cron line."""
    input: Phrase
    """What the agent is asked."""
    workflow: str | None = None
    """A saved workflow. `asi:reflection` [reflects](reflection.md), needs no `input`, and takes no `user`."""
    user: str | None = None
    """The end user whom it runs as."""
    variables: dict[str, JsonValue] = {}
    """They fill templates."""

    @model_validator(mode="before")
    @classmethod
    def _reflection_needs_no_input(cls, fields: object) -> object:
        if not isinstance(fields, dict) or fields.get("workflow") != REFLECTION:
            return fields
        if fields.get("user") is not None:
            raise ValueError(f"{REFLECTION} reads every user's runs, so remove `user`")
        return {"input": REFLECTION_INPUT, **fields}


class WebhookSettings(Record):
    """[The webhook](runs.md#the-webhook). With no such section, nothing is sent."""

    url_variable: str
    """The environment variable that holds its URL."""
    secret_variable: str | None = None
    """One that holds a key to sign by."""

    @model_validator(mode="after")
    def _names_variables(self) -> Self:
        if not (self.url_variable.isidentifier() and (self.secret_variable or "none").isidentifier()):
            raise ValueError("give the name of an environment variable, and put the value there or in .env")
        return self


class EvidenceSettings(Record):
    heldout_share: float = Field(0.4, gt=0, lt=1)
    """The share of inputs that are held out. A change affects only later imports."""
    heldout_max: PositiveInt = 600
    """The size of a generation of held-out cases."""
    margin: float = Field(0.05, ge=0, le=0.25)
    """How much worse a [cheaper](evidence.md#cheaper-counts-too) change may be. 0 turns that off."""


class GateSettings(Record):
    always_review: bool = False
    """Even a proven change waits for a person."""
    max_cost_ratio: PositiveFloat | None = None
    """The most that a change may multiply an answer's cost by."""
    allowed_models: tuple[Phrase, ...] = ()
    """Models that a search may [move to](improving.md#other-models) with no person asked."""
    max_rule_characters: PositiveInt = 2000
    """The size of all learned rules together."""
    forbidden: tuple[Phrase, ...] = ()
    """Phrases that no change may hold, in any letter case or spacing."""
    required_sections: tuple[Phrase, ...] = ()
    """Markdown headings that a backstory may not lose."""
    locked_sections: tuple[Phrase, ...] = ()
    """Headings of the [sections that only you can change](protection.md#locked-sections)."""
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
    """The agent's [model](models.md), unless a version pins another."""
    base_url: str | None = None
    """The server for models of the same provider as `model`."""
    proposer_model: str | None = None
    """Reflects on failures, in place of `model`. A stronger one pays, as it is called about once a job."""
    judge_model: str | None = None
    """Needed by the `judge` scorer. `asi init` pins it to the starting model."""
    entry: str | None = None
    """[Your own agent function](tutorials/function.md), as `module:function`. It answers in place of `model`."""
    scorer: str = "exact"
    """A [scorer](cases.md#scorers)."""
    rubric: str | None = None
    """The judge's rubric, for cases with none of their own."""
    tools: tuple[str, ...] = ()
    """The [tools](tools.md) that the agent starts with."""
    optimizer: str = "default"
    """The optimizer that `improve` runs: an installed one, or `module:name`."""
    proposers: tuple[str, ...] | None = None
    """Which proposers `improve` asks. The default is all that are installed but `gepa`."""
    embeddings: bool = True
    """`false` never loads or downloads the embedding model."""
    shortcuts: bool = False
    """`true` lets [a classifier](improving.md#shortcuts) answer in place of the model, to save money."""
    summarise_history: bool = True
    """[Summarises](agents.md#long-conversations) the turns that do not fit a prompt. `false` leaves them out."""
    watch: bool = True
    """[Rolls a promotion back](trials.md#the-watch) when ratings show clear harm."""
    profile: str = "default"
    """Which factories to build from. `sqlite_gemini_flash_lite_default` and `sqlite_local` also give a model."""
    database: str | None = None
    """A SQLite or [PostgreSQL](deployment.md) URL, in place of `.asi/store.db`. `ASI_DATABASE_URL` overrides it."""
    retention_days: float | None = Field(None, gt=0, le=36_500)
    """How long ended runs are [kept](memory.md#expiry-and-pruning). The default is for ever."""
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
    plugins: PluginSettings = PluginSettings()
    webhook: WebhookSettings | None = None
    models: dict[str, ModelOptions] = {}
    mcp: dict[str, McpServer] = {}
    schedules: dict[str, Schedule] = {}
