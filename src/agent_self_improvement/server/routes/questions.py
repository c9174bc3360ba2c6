"""Routes for the questions that runs ask."""

from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.stored.questions import Question
from agent_self_improvement.server.common import Body, Paging, TheAgent, for_operators, run_detached
from agent_self_improvement.views.runs import RunView

router = for_operators("questions")


class NewAnswer(Body):
    text: str


class QuestionDetail(Record):
    question: Question
    run: RunView
    """The run that the answer continues."""


@router.get("/questions")
def list_questions(agent: TheAgent, pager: Paging) -> list[Question]:
    return pager.search(agent.questions.list(), lambda question: question.question)


@router.get("/questions/{question_id}")
def get_question(question_id: str, agent: TheAgent) -> QuestionDetail:
    """A question, open or not, with its run as that stands now."""
    question = agent.questions.get(question_id)
    return QuestionDetail(question=question, run=RunView.of(agent.runs.get(question.root)))


@router.post("/questions/{question_id}/answer")
async def answer_question(question_id: str, body: NewAnswer, agent: TheAgent) -> RunView:
    return RunView.of(await run_detached(agent.questions.answer(question_id, body.text)))
