"""Cases: inputs with what the agent should have done."""

from collections.abc import Callable
from contextlib import suppress
from typing import Literal, Self

from pydantic import Field, JsonValue
from pydantic_core import from_json

from agent_self_improvement.contracts.ids import CaseId, InsightId, RunId
from agent_self_improvement.contracts.images import Image, Images, described, described_input
from agent_self_improvement.contracts.llm import Message, ToolCall
from agent_self_improvement.contracts.overrides import RequestOverrides
from agent_self_improvement.contracts.records import Record, cached_in_slot, digest
from agent_self_improvement.text.formatting import as_text
from agent_self_improvement.text.words import bare

Split = Literal["learn", "heldout", "waiting"]
"""Cases that are `waiting` are the next generation of held-out ones. They are as hidden, and prove nothing yet."""

SAFETY_TAG = "safety"
LIKED, DISLIKED = 0.7, 0.4


class Recording(Record):
    """What a tool returned, to be given back when an evaluation meets the same call."""

    name: str
    arguments: dict[str, JsonValue] = {}
    result: JsonValue


class Check(Record):
    """One of promptfoo's assertions on a reply, such as `icontains` or `not-regex`."""

    type: str
    value: str = ""
    threshold: float | None = None
    weight: float = 1
    members: tuple["Check", ...] = ()
    """Those of an `assert-set`, which passes when their weighted share reaches its threshold."""

    def __str__(self) -> str:
        threshold = "" if self.threshold is None else f"({self.threshold:g})"
        value = self.value or ", ".join(map(str, self.members))
        return f"{self.type}{threshold}{': ' * bool(value)}{value}"


class CaseContent(Record):
    """What a person wrote, before the store gave it an id and a side."""

    __slots__ = ("_opening", "_stamp")

    input: str = ""
    """The user's first message. It is empty only beside `images`, or if a `scenario` leaves it to a simulated user."""
    images: Images = ()
    """Those that come with the input."""
    follow_ups: tuple[str, ...] = ()
    """The user's later messages, one after each answer."""
    scenario: str = ""
    """Instructions for a simulated user, who speaks after any `input` and `follow_ups`. The agent never sees them."""
    expected: JsonValue = None
    alternatives: tuple[str, ...] = ()
    """Other answers that are as right. Only `expected` is shown as an example."""
    expected_calls: tuple[ToolCall, ...] | None = None
    must_say: tuple[str, ...] = ()
    must_call: tuple[str, ...] = ()
    must_not_call: tuple[str, ...] = ()
    call_order: tuple[tuple[str, ...], ...] = ()
    """In each list of tools, none may be called until the one before it has been."""
    variables: dict[str, JsonValue] = {}
    history: tuple[Message, ...] = ()
    recordings: tuple[Recording, ...] = ()
    brief: RequestOverrides | None = None
    checks: tuple[Check, ...] = ()
    rubric: str | None = None
    conversation: str | None = None
    tags: tuple[str, ...] = ()
    golden: bool = False

    @property
    def is_conversation(self) -> bool:
        """The user may speak again after the agent's first answer."""
        return bool(self.follow_ups or self.scenario)

    @property
    def asked(self) -> str:
        """All that the case gives of the user's side, for a person or a model to read."""
        return "\n".join(filter(None, [described_input(self), *self.follow_ups, self.scenario]))

    @property
    def requirements(self) -> list[str]:
        """What the agent must say and call, in words. These hold whichever scorer is in use."""
        return [
            *(f"says {text!r}" for text in self.must_say),
            *(f"calls {name}" for name in self.must_call),
            *(f"never calls {name}" for name in self.must_not_call),
            *(f"calls {' before '.join(names)}" for names in self.call_order),
        ]

    @property
    def expected_text(self) -> str:
        return "" if self.expected is None else as_text(self.expected)

    @property
    def expected_json(self) -> dict[str, JsonValue] | list[JsonValue] | None:
        """The expected answer if it is an object or a list, which a spreadsheet's cell holds as text."""
        value = self.expected
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            with suppress(ValueError):
                value = from_json(value)
        return value if isinstance(value, dict | list) else None

    @property
    def wanted(self) -> str:
        """The expected calls and answer, for a person or a model to read."""
        calls = ["no tool call"] if self.expected_calls == () else map(str, self.expected_calls or ())
        answer = " or ".join((self.expected_text, *self.alternatives))
        parts = [*calls, answer, *self.requirements, *map(str, self.checks)]
        return "; ".join(filter(None, parts)) or self.rubric or ""

    @property
    def has_a_reply(self) -> bool:
        """One that only expects no tool call has nothing to show as an example. Nor has a whole conversation."""
        return not self.is_conversation and (bool(self.expected_calls) or self.expected is not None)

    @property
    @cached_in_slot
    def opening(self) -> str:
        """What respellings and later turns share: the first user turn, bare.

        Many conversations open with "Hi", so a whole one, or one with an id to link its turns, goes by all of them.
        """
        if self.is_conversation or (self.conversation and self.history):
            return bare("".join(described(turn.text, turn.images) for turn in self.history) + self.asked)
        said = (described(turn.text, turn.images) for turn in self.history if turn.role == "user")
        return bare(next(said, described_input(self)))

    @property
    def question(self) -> str:
        """The same for cases that ask the same, whatever they expect."""
        return digest(self.asked.strip().casefold(), self.variables, self.history, *self.context)

    @property
    def context(self) -> tuple[object, ...]:
        """What came with the input's text that the right answer may depend on."""
        return (*(self.brief.context if self.brief else ()), *(image.key for image in self.images))

    @property
    def every_image(self) -> list[Image]:
        turns = (*self.history, *(self.brief.since if self.brief else ()))
        return [*self.images, *(image for turn in turns for image in turn.images)]

    def with_each_image(self, change: Callable[[Image], Image]) -> Self:
        def changed(turns: tuple[Message, ...]) -> tuple[Message, ...]:
            return tuple(turn.model_copy(update={"images": tuple(map(change, turn.images))}) for turn in turns)

        if not self.every_image:
            return self
        brief = self.brief and self.brief.model_copy(update={"since": changed(self.brief.since)})
        images = tuple(map(change, self.images))
        return self.model_copy(update={"images": images, "history": changed(self.history), "brief": brief})

    @property
    @cached_in_slot
    def stamp(self) -> str:
        """Changes whenever what the case asks or expects does."""
        substance = CaseContent.model_fields.keys() - {"conversation", "tags", "golden"}
        return digest(self.model_dump(mode="json", include=set(substance), exclude_defaults=True))[:16]


class CaseRef(Record):
    """A case as it was. Once the case is edited or removed, the reference leads nowhere."""

    id: CaseId
    stamp: str


class Reception(Record):
    """What a run answered, and how people took it."""

    answer: str
    rating: float | None = None
    comment: str = ""
    version: int | None = None
    """None for an imported run."""

    @property
    def is_liked(self) -> bool:
        return self.rating is not None and self.rating >= LIKED

    @property
    def is_disliked(self) -> bool:
        return bool(self.comment) if self.rating is None else self.rating <= DISLIKED


class TrafficLabel(Record):
    """How a case came from a live run."""

    run_id: RunId
    stretch: int
    """The block of consecutive runs that it was in. How much of that was labelled decides if it can be proof."""
    user: str | None
    session: str | None = None
    is_anonymous: bool = False
    """The run named no user, and was a session's or an imported one. So it may be anyone's."""
    by_user: bool
    is_trusted: bool
    is_personal: bool
    """Its answer may hold for that user alone, so no proposer or prompt is shown it."""
    reception: Reception | None = None
    """Only an open case has one."""
    is_confirmed: bool = False
    """The operator has edited it since, so its label is never suspect."""
    insight: InsightId | None = None
    """The insight that it was made for. It then has no right answer, and only checks for that fault."""


class Case(CaseContent):
    id: CaseId
    split: Split | None = None
    """None for a case that is scored from a file and never stored."""
    group: str
    """Shared by respellings of an input and by turns of one conversation."""
    label: TrafficLabel | None = None
    """None for one that the operator imported."""
    stored_stamp: str | None = Field(None, exclude=True)
    """In a copy without personal details, the stamp of the case that it was made from."""

    @property
    def is_always_checked(self) -> bool:
        """Every candidate is run on the golden and safety cases."""
        return self.golden or SAFETY_TAG in self.tags

    @property
    def is_trusted(self) -> bool:
        return self.label is None or self.label.is_trusted

    @property
    def is_an_end_users(self) -> bool:
        return self.label is not None and (self.label.user is not None or self.label.is_anonymous)

    @property
    def is_the_operators(self) -> bool:
        """No end user's words are in it, so text drawn from it need never be erased."""
        return self.is_trusted and not self.is_an_end_users

    @property
    def is_personal(self) -> bool:
        return self.label is not None and self.label.is_personal

    @property
    def insight(self) -> InsightId | None:
        return self.label.insight if self.label else None

    @property
    def reception(self) -> Reception | None:
        return self.label.reception if self.label else None

    @property
    def is_open(self) -> bool:
        """It is a run with no right answer, and the rubric judges it. Its `expected`, if any, is a liked answer."""
        return self.reception is not None

    @property
    def ref(self) -> CaseRef:
        return CaseRef(id=self.id, stamp=self.stored_stamp or self.stamp)


class SuspectLabel(Record):
    """A learn case that proposers are not given, as its label looks wrong. An imported one may still be an example."""

    case: Case
    reason: str


class LabelCount(Record):
    block: int
    user: str | None
    labelled: int
    runs: int


class Placement(Record):
    group: str
    split: Split
