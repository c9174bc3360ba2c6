"""Asking a person, and taking their answer."""

from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.errors import Conflict, InfrastructureError, InputError, NotFound
from agent_self_improvement.contracts.events import QuestionAnswered, QuestionAsked
from agent_self_improvement.contracts.ids import QuestionId
from agent_self_improvement.contracts.proposals import OPERATOR, Proposal
from agent_self_improvement.contracts.stored.questions import HumanInputRequest, Question
from agent_self_improvement.runtime.durability import run_control
from agent_self_improvement.runtime.durability.interrupts import RunInterrupt
from agent_self_improvement.runtime.execution import Attempt
from agent_self_improvement.storage import audit


def ask(attempt: Attempt, key: object, prompt: HumanInputRequest) -> str:
    """The answer, if it has come. If not, the run stops and waits. `key` tells the attempt's questions apart."""
    event_log, step = attempt.event_log, attempt.path
    question_id = QuestionId.of(event_log.run.id, attempt.address, key)
    if question_id in event_log.replay.answers:
        return event_log.replay.answers[question_id]
    stored = interrupt_while_open(attempt, question_id)
    if stored and stored.answer is not None:
        event_log.record(QuestionAnswered(step=step, question_id=question_id, answer=stored.answer))
        return stored.answer

    def file(uow: UnitOfWork) -> None:
        run = event_log.run
        uow.questions.save(Question(**dict(prompt), id=question_id, run_id=run.id, root=run.root or run.id, step=step))
        audit.record(uow, "kernel", "question.asked", question_id, run=run.id, kind=prompt.kind)
        if proposal := prompt.proposal_id and uow.proposals.get(prompt.proposal_id):
            pass_on_decision(uow, proposal)  # It may have come just now.

    asked = QuestionAsked(step=step, question_id=question_id, question=prompt.question, options=prompt.options)
    event_log.commit(asked, also=file)
    raise RunInterrupt("waiting", frozenset([question_id]))


def interrupt_while_open(attempt: Attempt, question_id: QuestionId) -> Question | None:
    lease = attempt.event_log.lease
    if lease is None:
        raise InfrastructureError("Nobody can be asked during an evaluation. Record the tool's result in the case.")
    with lease.store.read() as uow:
        question = uow.questions.get(question_id)
    if question and question.status == "open":
        raise RunInterrupt("waiting", frozenset([question_id]))
    return question


def answer(uow: UnitOfWork, question_id: str, text: str) -> Question:
    question = uow.questions.get(question_id)
    if question is None:
        raise NotFound(f"There is no question {question_id!r}. `asi questions` lists those that are open.")
    if question.status != "open":
        raise Conflict(f"{question.id} was already {question.status}. `asi runs {question.root}` shows its run.")
    if proposal := question.proposal_id:
        raise InputError(f"{question.id} waits for a decision: `asi approve {proposal}` or `asi reject {proposal}`.")
    audit.record(uow, OPERATOR, "question.answered", question.id, run=question.run_id, kind=question.kind)
    return _close(uow, question, text)


def pass_on_decision(uow: UnitOfWork, proposal: Proposal) -> None:
    if proposal.status in ("approved", "rejected"):
        for question in uow.questions.all(status="open"):
            if question.proposal_id == proposal.id:
                _close(uow, question, proposal.status)


def _close(uow: UnitOfWork, question: Question, text: str) -> Question:
    answered = question.model_copy(update={"status": "answered", "answer": text})
    uow.questions.save(answered)
    run_control.wake(uow, question.root)
    return answered
