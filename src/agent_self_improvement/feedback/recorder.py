"""Takes feedback on a run. A correction or a right answer is remembered at once, so the next run has it.
A right answer also becomes a case.

On an end user's run it holds for that user, unless the operator shares their own words.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import ValidationError

from agent_self_improvement._util.run_inputs import checked_name
from agent_self_improvement.cases import split
from agent_self_improvement.cases.labels import Labels
from agent_self_improvement.cases.run_cases import content_of
from agent_self_improvement.contracts.cases import CaseContent
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import Conflict, InputError
from agent_self_improvement.contracts.ids import FeedbackId
from agent_self_improvement.contracts.images import described_input
from agent_self_improvement.contracts.records import explain
from agent_self_improvement.contracts.runs import Feedback, Run
from agent_self_improvement.contracts.stored.memory import Entry
from agent_self_improvement.contracts.stored.tokens import acting_operator
from agent_self_improvement.feedback.opinions import latest_outcome
from agent_self_improvement.memory.corrections import effect_of, entries
from agent_self_improvement.memory.facts import in_days
from agent_self_improvement.memory.policy import MemoryPolicy, Vetted
from agent_self_improvement.memory.recall import origin_of
from agent_self_improvement.proposals.ab_tests.controller import ABTestController
from agent_self_improvement.runtime.durability import run_control
from agent_self_improvement.text.formatting import well_formed

MAX_CHARACTERS = 100_000


class Receipt(Feedback):
    notes: tuple[str, ...] = ()
    """What the feedback changed, and what was ignored and why."""


@dataclass(frozen=True)
class FeedbackRecorder:
    store: Store
    policy: MemoryPolicy
    labels: Labels
    ab_tests: ABTestController

    def take(self, run_id: str, **said: object) -> Receipt:
        """Stores feedback on a run and learns from it. `said` holds the fields of `Feedback`."""
        with self.store.read() as uow:
            run = run_control.find(uow, run_id)
            root = run_control.find(uow, run.root) if run.root else run
            asked = content_of(uow, run, anonymous=False)
            served = content_of(uow, root, anonymous=False) if run.root else asked
        feedback = checked(run, **said)
        notes = []
        if feedback.rating is not None and None not in (feedback.user, run.user) and feedback.user != run.user:
            notes.append("The rating counts for nothing, as the run was another user's.")
        lessons = list(self._vetted(feedback, run, asked, origin_of(served), notes))
        with self.store.write() as uow:
            is_repeat = _is_repeat(feedback, uow.runs.feedback(run_control.find(uow, run_id).id))
            if is_repeat and (feedback.key or not self._was_undone(uow, feedback, run, lessons)):
                notes = ["The same feedback was given before, and counts once."]
            else:
                if not is_repeat:
                    uow.runs.add_feedback(feedback)
                notes += self._learn(uow, feedback, lessons, (asked, served) if run.root else (asked,))
                notes += [self.labels.file(uow, feedback, run, asked)] if feedback.expected else []
        if not run.imported:  # For a repeat too, as the first may have been cut off just here.
            self.ab_tests.count(feedback)
        return Receipt(**dict(feedback), notes=tuple(notes))

    def _learn(
        self, uow: UnitOfWork, feedback: Feedback, lessons: Sequence[Vetted], exposed: Sequence[CaseContent]
    ) -> Iterator[str]:
        """Learns from the feedback. A child run's input derives from its root's, so a correction exposes both."""
        for lesson in lessons:
            try:
                yield effect_of(self.policy.write(uow, lesson))
            except InputError as refusal:
                yield _not_remembered(lesson.entry, refusal)
        for taught in exposed if feedback.correction and feedback.user is None else ():
            split.move_to_learn(taught, uow)
            split.move_to_learn(CaseContent(input=described_input(taught)), uow)

    def _was_undone(self, uow: UnitOfWork, feedback: Feedback, run: Run, lessons: Sequence[Vetted]) -> bool:
        """Whether a fact from this feedback has since been forgotten or replaced, or its case removed."""
        kept = ((uow.memory.in_slot(each.entry.scope, each.entry.slot), each.entry) for each in lessons)
        if any(fact is None or fact.has_expired or fact.value != entry.value for fact, entry in kept):
            return True
        return bool(feedback.expected) and self.labels.is_missing(uow, feedback, run)

    def _vetted(
        self, feedback: Feedback, run: Run, asked: CaseContent, origin: str, notes: list[str]
    ) -> Iterator[Vetted]:
        expires_at = None if feedback.user is None else in_days(self.policy.settings.days)
        for entry in entries(feedback, run, asked, notes, origin=origin, expires_at=expires_at):
            try:
                yield self.policy.vet(entry)
            except InputError as refusal:
                notes.append(_not_remembered(entry, refusal))


def checked(run: Run, **said: object) -> Feedback:
    """Validates feedback. Its id is a hash of its content, so the same feedback given twice is stored once."""
    if run.is_reflection:
        raise InputError("A reflection takes no feedback. `asi memory forget` and `asi reject` undo what it learned.")
    texts = {name: text for name, text in said.items() if isinstance(text, str)}
    checked_name("user", texts.get("user", "nobody"))
    if any(text != well_formed(text) for text in texts.values()):
        raise InputError("The feedback holds bytes that are not UTF-8 text. Decode it first.")
    said |= {name: text.strip() or None for name, text in texts.items() if name != "user"}
    if any(len(text.strip()) > MAX_CHARACTERS for text in texts.values()):
        raise InputError(
            f"A correction, an answer or a comment may have {MAX_CHARACTERS:,} characters at most. Shorten it."
        )
    if all(value is None for name, value in said.items() if name not in ("user", "share", "key")):
        raise InputError(
            "The feedback is empty. Give a rating, a correction, the expected answer, a comment, "
            "whether the task was completed, or its outcome."
        )
    try:
        given = Feedback.model_validate({"id": "new", "run_id": run.id, **said})
    except ValidationError as error:
        is_the_rating = any("rating" in each["loc"] for each in error.errors())
        scale = " A rating runs from 0 (bad) to 1 (good)." if is_the_rating else ""
        raise InputError(f"{explain(error)}.{scale}") from None
    if given.succeeded is not None and given.user not in (None, run.user):
        raise InputError(
            f"{run.id} was not this user's, so they cannot say how it turned out. Name no user to say so yourself."
        )
    if given.share and given.user is not None:
        raise InputError(
            "An end user's words stay with that user. To share a correction, give it as your own.",
            code="private_feedback",
        )
    if given.share and not (given.correction or given.expected):
        raise InputError(
            "There is nothing to share. Give a correction or the expected answer too.", code="nothing_to_share"
        )
    # Feedback that is not shared keeps the id that it had before any could be, so a second import still finds it.
    unnamed = {"id", "created_at"} if given.share else {"id", "created_at", "share"}
    by = acting_operator.get() if given.user is None else None
    return given.model_copy(update={"id": FeedbackId.of(given.model_dump(exclude=unnamed)), "by": by})


def _is_repeat(feedback: Feedback, earlier: Sequence[Feedback]) -> bool:
    """Whether the feedback only repeats its author's latest.

    Giving older feedback again is a change of mind. The operator may also repeat an outcome that a user has overridden.
    """
    if keyed := [each.id for each in earlier if feedback.key and each.key == feedback.key]:
        if keyed != [feedback.id]:
            raise Conflict("That idempotency key was used for other feedback on this run. Give each its own key.")
        return True
    theirs, last = [each.id for each in earlier if each.user == feedback.user], latest_outcome(earlier)
    overrides_user = feedback.user is None and last and feedback.succeeded not in (None, last.succeeded)
    return theirs[-1:] == [feedback.id] and not overrides_user


def _not_remembered(entry: Entry, refusal: InputError) -> str:
    return f"The {entry.kind} is stored with the run, and not remembered. {refusal}"
