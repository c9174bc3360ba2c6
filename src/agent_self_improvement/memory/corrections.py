"""Turns a correction or an expected answer into memory entries, and decides whose they are."""

from collections.abc import Iterator

from agent_self_improvement.contracts.cases import Case, CaseContent
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.images import described_input
from agent_self_improvement.contracts.proposals import OPERATOR
from agent_self_improvement.contracts.runs import Feedback, Run, is_the_operators, owner_of
from agent_self_improvement.contracts.stored.memory import SHARED, UNQUOTED, Entry, private_to
from agent_self_improvement.memory.policy import Written
from agent_self_improvement.memory.recall import answer_key, origin_of
from agent_self_improvement.memory.revisions import revising
from agent_self_improvement.memory.subjects import subject_of
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.text.personal import without_personal_details

QUOTED_CHARACTERS = 300
HOW_TO_SHARE = "To share your words with everyone, give them again with `share=True`."


def entries(
    feedback: Feedback, run: Run, asked: CaseContent, notes: list[str], **provenance: object
) -> Iterator[Entry]:
    """Yields the entries to remember. Where something is left out, the reason is appended to `notes`."""
    if not (feedback.correction or feedback.expected):
        return
    if feedback.user not in (None, run.user):
        notes.append("Nothing is remembered from it, as the run was not this user's.")
        return
    if run.imported and run.user is None and not feedback.share:
        notes.append(f"Nothing is remembered from it, as the run names no user to remember it for. {HOW_TO_SHARE}")
        return
    common = {
        **({} if feedback.share or is_the_operators(run) else private_to(run.user, run.session)),
        "source": "operator" if feedback.user is None else "user",
        "reason": "Feedback on a run.",
        "run_id": run.id,
        "heard_from": owner_of(run),
        **provenance,
    }
    if feedback.correction:
        subject = subject_in(run, asked)
        quoted = " … ".join(filter(None, [subject, shorten(described_input(run), QUOTED_CHARACTERS)]))
        is_hidden = feedback.share and not is_the_operators(run)
        occasion = {"key": UNQUOTED, "cue": without_personal_details(quoted)} if is_hidden else {"key": quoted}
        yield Entry.checked(kind="correction", value=feedback.correction, subject=subject, **occasion, **common)
    if feedback.expected and asked.history:
        notes.append("The right answer is not remembered, as it may rest on the conversation before it.")
    elif feedback.expected:
        # Its key is never shown: only someone who asks the very same gets the answer.
        yield Entry.checked(kind="answer", key=answer_key(run), value=feedback.expected, **common)


def subject_in(run: Run, asked: CaseContent) -> str:
    return "" if run.parent else shorten(subject_of(run.input, asked.history), QUOTED_CHARACTERS)


def effect_of(written: Written) -> str:
    fact = written.fact
    whom = "" if fact.scope == SHARED else ", for this user" if fact.user else ", in this session"
    if fact.kind == "answer":
        effect = f"The right answer will be recalled when the same input comes again{whom}."
    else:
        effect = f"The correction will be recalled for similar inputs{whom}."
    hint = HOW_TO_SHARE if whom and fact.source == "operator" and fact.kind == "correction" else ""
    return " ".join(filter(None, [effect, hint, written.replacement if fact.source == "operator" else ""]))


def forget_answers_of(case: Case, uow: UnitOfWork) -> None:
    """Forgets the remembered answer from the case's run, and any identical answer for the same input."""
    if case.label is None:
        return
    same = origin_of(case), case.expected_text
    with revising(uow, OPERATOR, "forgotten") as revision:
        for fact in uow.memory.of_kind("answer"):
            if fact.run_id == case.label.run_id or (fact.origin, fact.value) == same:
                revision.retire(fact, "forgotten")
