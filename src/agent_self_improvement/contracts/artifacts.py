"""What an agent is made of. An artifact is one immutable piece, and a version names a set of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Annotated, Literal, TypeVar

from pydantic import Field, JsonValue, PositiveFloat, PositiveInt

from agent_self_improvement.contracts.cases import Case, CaseRef
from agent_self_improvement.contracts.ids import ArtifactId, ProposalId, VersionId
from agent_self_improvement.contracts.llm import JsonSchema, Message, ReasoningEffort, ToolSpec
from agent_self_improvement.contracts.overrides import NO_OVERRIDES
from agent_self_improvement.contracts.records import Record, digest, reworded
from agent_self_improvement.text.front_matter import body_of
from agent_self_improvement.text.personal import without_personal_details

BACKSTORY, TEMPLATE, EXAMPLES, WORKFLOW, SETTINGS = ("backstory", "template", "examples", "workflow", "settings")
FORMAT = "format"
RULE_PREFIX, TOOL_PREFIX, WORKFLOW_PREFIX, DESCRIPTION_PREFIX = "rule/", "tool/", "workflow/", "description/"
PROMPT_PREFIX, STEP_PREFIX, FILE_PREFIX = "prompt/", "step/", "file/"
NAME_PATTERN = r"^[A-Za-z_][A-Za-z0-9_]{0,63}$"
RULES_HEADING = "## Learned rules"

Grounds = Literal["better", "cheaper", "refit"]
"""What a version claims over its parent."""
Ranking = Literal["keywords", "hybrid", "labels", "calls"]


class BaseArtifact(Record):
    kind: str
    schema_version: Literal[1] = 1

    @property
    def id(self) -> ArtifactId:
        # Defaults stay out of the hash, so that a later release can add a field and rename nothing.
        content = self.model_dump(mode="json", exclude_defaults=True)
        return ArtifactId.of(self.kind, self.schema_version, content)


class SystemMessage(BaseArtifact):
    """Plain text, in which `{{ name }}` stands for a run's variable."""

    kind: Literal["system_message"] = "system_message"
    text: str
    """Under `file/PATH`, the whole of that file, byte for byte."""
    position: int = 0
    """A file's place among the version's files."""


class Rule(BaseArtifact):
    """One line of learned instruction, listed after the backstory."""

    kind: Literal["rule"] = "rule"
    text: str
    prompt: str | None = None
    """The named prompt that it follows, if not the backstory."""
    erased: ArtifactId | None = None
    """A tombstone keeps the id of the rule that it replaces, so the versions that held that keep theirs."""

    @property
    def id(self) -> ArtifactId:
        return self.erased or super().id


class Template(BaseArtifact):
    """A Jinja template that makes the user's message from `input` and the run's variables."""

    kind: Literal["template"] = "template"
    text: str


Working = str | tuple[Message, ...]
"""What passed the scorer on a case: a reply, or all the turns that followed the input, which end in a reply."""


def reworded_working(working: Working, change: Callable[[str], str]) -> Working:
    if isinstance(working, str):
        return change(working)
    return tuple(reworded(turn, change, ("text", "arguments")) for turn in working)


def working_text(working: Working) -> str:
    if isinstance(working, str):
        return working
    return " → ".join(filter(None, (text for turn in working for text in (*map(str, turn.calls), turn.text))))


def answered(case: Case, working: Working) -> Case:
    """The case as an example that shows the working in place of what it expects."""
    if isinstance(working, str):
        return case.model_copy(update={"expected": working})
    brief = case.brief or NO_OVERRIDES
    brief = brief.model_copy(update={"since": (*brief.since, *working[:-1])})
    replaced = {"expected_calls": None, "recordings": (), "follow_ups": (), "scenario": ""}
    return case.model_copy(update={"brief": brief, "expected": working[-1].text, **replaced})


class ExampleSet(BaseArtifact):
    """Shows `count` of the cases: the nearest to each input, or with no ranking the first ones.

    By `labels`, a classifier picks the likeliest of the cases' answers, and the nearest cases of those are shown.
    By `calls`, it picks the likeliest tools, and the nearest cases that call those are shown.
    """

    kind: Literal["example_set"] = "example_set"
    cases: tuple[CaseRef, ...]
    count: PositiveInt
    ranking: Ranking | None = None
    shortlist: PositiveInt | None = None
    """How many labels the examples are drawn from, if not one for each."""
    shortcut: float | None = Field(None, gt=0, le=1)
    """When the classifier is this sure, it answers, and the model is not asked. The operator must allow that."""
    proven_with: str | None = None
    """The shortcut is taken only while this is the version's `setup_with` its model."""
    least_chance: float | None = Field(None, gt=0, lt=0.5)
    """The model is given a guess at the call, with the arguments that are at least this likely."""
    nearest_first: bool = False
    """Most models heed the last example most, so by default the nearest goes there."""
    workings: dict[str, Working] = {}
    """By the case's id. Each is shown in place of the expected answer."""


class ReplyFormat(BaseArtifact):
    """What the cases' answers were: one of `labels`, or JSON of this `shape`. It is a hint, and is never enforced."""

    kind: Literal["reply_format"] = "reply_format"
    labels: tuple[str, ...] = ()
    shape: JsonSchema | None = None


class ToolDescription(BaseArtifact):
    """What the model is told in place of a tool's own words: `description/TOOL` or `description/TOOL/ARGUMENT`."""

    kind: Literal["tool_description"] = "tool_description"
    text: str


class ToolGrant(BaseArtifact):
    kind: Literal["tool"] = "tool"
    name: str
    on_request: bool = False
    """It rests on `permissions.on_request` in asi.toml, and not on `tools`."""


class CodeTool(BaseArtifact):
    """A function that the agent wrote. It runs in the sandbox, and so needs no permission."""

    kind: Literal["code_tool"] = "code_tool"
    name: str = Field(pattern=NAME_PATTERN)
    code: str
    tests: str


class ModelSettings(BaseArtifact):
    kind: Literal["settings"] = "settings"
    model: str | None = None
    """None follows `model` in `asi.toml`."""
    first_model: str | None = None
    """A cheaper one that answers first, twice. `model` is asked only if those answers differ."""
    temperature: float = Field(0.0, ge=0, le=2)
    max_output_tokens: PositiveInt | None = None
    reasoning_effort: ReasoningEffort | None = None
    """None leaves it to the model."""
    context_budget: int = Field(4000, ge=0)
    """Tokens for facts, examples and earlier turns together."""


class Step(Record):
    name: str = Field(pattern=NAME_PATTERN)
    type: str = "agent"
    config: dict[str, JsonValue] = {}
    next: str | None = None
    """None goes on to the following step, and "end" ends the run."""
    retries: int = Field(0, ge=0, le=10)
    timeout: PositiveFloat | None = None
    on_failure: str | None = None
    """The step to branch to once the retries are used up. None stops the run."""
    protected: bool = False
    """Only the operator can change it, remove it or lead round it."""
    steps: tuple["Step", ...] = ()
    """The body of a loop, or of any other step that holds steps."""


class Workflow(BaseArtifact):
    kind: Literal["workflow"] = "workflow"
    description: str = ""
    steps: tuple[Step, ...] = Field(min_length=1)


def every_step(steps: tuple[Step, ...]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from every_step(step.steps)


Artifact = Annotated[
    SystemMessage
    | Rule
    | Template
    | ExampleSet
    | ReplyFormat
    | ToolDescription
    | ToolGrant
    | CodeTool
    | ModelSettings
    | Workflow,
    Field(discriminator="kind"),
]
Changes = dict[str, Artifact | None]
Kind = TypeVar("Kind", bound=BaseArtifact)


class ChangeSet(Record):
    """The artifact that each name should hold. None removes the name."""

    changes: dict[str, Artifact | None]

    def applied_to(self, artifacts: Mapping[str, Artifact]) -> dict[str, Artifact]:
        merged = {**artifacts, **self.changes}
        return {name: artifact for name, artifact in sorted(merged.items()) if artifact is not None}

    @classmethod
    def between(cls, old: Mapping[str, Artifact], new: Mapping[str, Artifact]) -> "ChangeSet":
        names = sorted({*old, *new})
        return cls(changes={name: new.get(name) for name in names if old.get(name) != new.get(name)})


def version_id(artifacts: Mapping[str, Artifact]) -> VersionId:
    return VersionId.of({name: artifact.id for name, artifact in artifacts.items()})


class Version(Record):
    """A set of artifacts that has been active, and how it came to be."""

    id: VersionId
    number: int
    parent: int | None
    author: str
    rationale: str
    proposal_id: ProposalId | None = None
    proven: bool = False
    grounds: Grounds = "better"
    created_at: datetime


@dataclass(frozen=True)
class Blueprint:
    """A version or a candidate, ready to run: its examples looked up, and withdrawn rules left out."""

    artifacts: Mapping[str, Artifact]
    examples: tuple[Case, ...] = ()
    withdrawn: tuple[str, ...] = ()
    version: Version | None = None
    """None for a candidate."""

    @cached_property
    def id(self) -> VersionId:
        return self.version.id if self.version else version_id(self.artifacts)

    @property
    def number(self) -> int | None:
        return self.version.number if self.version else None

    @cached_property
    def fingerprint(self) -> str:
        """Unlike the id, this also changes when something is withdrawn."""
        return digest(version_id(self.artifacts), [case.id for case in self.examples])

    @cached_property
    def pool_fingerprint(self) -> str:
        return digest([(case.id, case.group, case.expected, case.expected_calls) for case in self.examples])

    def setup_with(self, model: str) -> str:
        """Names the model and all that it is told, examples apart."""
        return digest(model, {name: part.id for name, part in sorted(self.artifacts.items()) if name != EXAMPLES})

    def get(self, name: str, kind: type[Kind]) -> Kind | None:
        artifact = self.artifacts.get(name)
        return artifact if isinstance(artifact, kind) else None

    def named(self, kind: type[Kind]) -> dict[str, Kind]:
        return {name: artifact for name, artifact in sorted(self.artifacts.items()) if isinstance(artifact, kind)}

    @property
    def backstory(self) -> str:
        message = self.get(BACKSTORY, SystemMessage)
        return message.text if message else ""

    @cached_property
    def backstory_with_rules(self) -> str:
        """What `backstory.md` holds. It leaves out the tracked files."""
        return _followed_by(self.backstory, self.rules_of(None).values())

    @cached_property
    def files(self) -> dict[str, str]:
        """The text of each tracked file, by its path in the agent's folder."""
        named = sorted(self.named(SystemMessage).items(), key=lambda each: each[1].position)
        return {name.removeprefix(FILE_PREFIX): part.text for name, part in named if name.startswith(FILE_PREFIX)}

    @cached_property
    def own_text(self) -> str:
        """The files without their front matter, and then the backstory."""
        texts = [text for text in (*map(body_of, self.files.values()), self.backstory) if text.strip()]
        return "".join([*(f"{text.rstrip()}\n\n" for text in texts[:-1]), *texts[-1:]])

    @cached_property
    def prompt(self) -> str:
        """What the model is told: the tracked files, the backstory and its rules."""
        return _followed_by(self.own_text, self.rules_of(None).values()) if self.files else self.backstory_with_rules

    @cached_property
    def prompts(self) -> dict[str, str]:
        """Those beside the backstory, which a wrapped function reads by name. Here they are without their rules."""
        named = self.named(SystemMessage).items()
        return {name.removeprefix(PROMPT_PREFIX): part.text for name, part in named if name.startswith(PROMPT_PREFIX)}

    def named_prompt(self, name: str, default: str = "") -> str:
        return _followed_by(self.prompts.get(name, default), self.rules_of(name).values())

    def rules_of(self, prompt: str | None) -> dict[str, Rule]:
        return {name: rule for name, rule in self.named(Rule).items() if rule.prompt == prompt}

    @cached_property
    def settings(self) -> ModelSettings:
        return self.get(SETTINGS, ModelSettings) or ModelSettings()

    @property
    def workflow(self) -> Workflow:
        return self.get(WORKFLOW, Workflow) or PLAIN_AGENT

    @property
    def step_prompts(self) -> dict[str, str]:
        """The main workflow's, as `step/NAME/prompt` and `step/NAME/system`."""
        return {
            f"{STEP_PREFIX}{step.name}/{field}": text
            for step in every_step(self.workflow.steps)
            for field in ("prompt", "system")
            if step.type in ("agent", "model") and isinstance(text := step.config.get(field), str)
        }

    @cached_property
    def saved_workflows(self) -> dict[str, Workflow]:
        """Those beside the main one, which a step or a child can run by name."""
        return {name.removeprefix(WORKFLOW_PREFIX): it for name, it in self.named(Workflow).items() if name != WORKFLOW}

    @cached_property
    def tools(self) -> dict[str, ToolGrant | CodeTool]:
        return {part.name: part for _, part in sorted(self.artifacts.items()) if isinstance(part, ToolGrant | CodeTool)}

    def described(self, tool: ToolSpec) -> ToolSpec:
        """The tool with this version's descriptions, of itself and of its arguments."""
        name, update = DESCRIPTION_PREFIX + tool.name, dict[str, object]()
        if learned := self.get(name, ToolDescription):
            update["description"] = learned.text
        arguments = {
            argument: {**schema, "description": learned.text}
            for argument, schema in tool.parameters.get("properties", {}).items()
            if isinstance(schema, dict) and (learned := self.get(f"{name}/{argument}", ToolDescription))
        }
        if arguments:
            update["parameters"] = {**tool.parameters, "properties": tool.parameters["properties"] | arguments}
        return tool.model_copy(update=update) if update else tool

    def working_for(self, case: Case) -> Working | None:
        recipe = self.get(EXAMPLES, ExampleSet)
        working = recipe.workings.get(case.id) if recipe else None
        return working and reworded_working(working, lambda text: without_personal_details(text, keep=case.input))

    def as_shown(self, case: Case) -> Case:
        working = self.working_for(case)
        return answered(case, working) if working else case

    def with_rules(self, texts: list[str], prompt: str | None = None) -> dict[str, Artifact | None]:
        """The changes that leave a prompt just these rules. One that stays keeps its name, and so its history."""
        current = {rule.text: name for name, rule in self.rules_of(prompt).items()}
        numbers = [int(name.removeprefix(RULE_PREFIX)) for name in self.artifacts if name.startswith(RULE_PREFIX)]
        added = enumerate((text for text in texts if text not in current), max(numbers, default=0) + 1)
        changes: dict[str, Artifact | None] = {name: None for text, name in current.items() if text not in texts}
        return changes | {f"{RULE_PREFIX}{number:04}": Rule(text=text, prompt=prompt) for number, text in added}


def _followed_by(text: str, rules: Iterable[Rule]) -> str:
    listed = "".join(f"- {rule.text}\n" for rule in rules)
    return f"{text.rstrip()}\n\n{RULES_HEADING}\n{listed}" if listed else text


PLAIN_AGENT = Workflow(steps=(Step(name="agent", protected=True),))
