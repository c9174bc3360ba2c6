"""An agent that is mostly right, and whose cases take several calls, still gets its fixes."""

import json
import re
from itertools import cycle

import pytest

from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import desk, garden

pytestmark = pytest.mark.slow

TOOL = '''
from agent_self_improvement import tool

@tool(read_only=True)
def look(page: int) -> str:
    """Looks at a page."""
    return "fine"
'''
BUT_FOR_SALES = desk.knowing(*desk.TOPICS[:4])


@pytest.fixture
def writing(make_agent):
    def make(write, backstory, script, **settings):
        writer = ScriptedModel(write)
        settings = {"proposers": ["reflection"], "cases": desk.cases(100), "script": script, **settings}
        return make_agent(backstory, proposer_model="test:writer", clients={"test:writer": writer}, **settings), writer

    return make


def reasons(outcome):
    return [edit.reason for edit in outcome.proposal.account.edits] if outcome.proposal else []


def test_a_budget_of_few_runs_is_not_spent_before_the_writers_turn(writing, write_code):
    def looks_first(request):
        asked = max(at for at, turn in enumerate(request.messages) if turn.role == "user")
        if (pages := sum(turn.role == "tool" for turn in request.messages[asked:])) < 3:
            return call("look", page=pages)
        topic = desk.topic_of(request.messages[asked].text)
        return f"{topic}_team" if re.search(f"[Kk]now.*{topic}", request.messages[0].text) else desk.WRONG

    write_code("pages.py", TOOL)
    settings = {"tools": ["pages:look"], "proposers": ["examples", "output", "reflection"]}
    agent, _ = writing(lambda _: desk.editing("Know sales."), BUT_FOR_SALES, looks_first, **settings)
    assert reasons(agent.improve(max_calls=600)) == ["Know sales."]


def test_nor_is_it_spent_on_the_writers_small_gains_before_the_examples_turn(writing):
    topics = cycle(desk.TOPICS)
    settings = {"proposers": ["examples", "reflection"]}
    agent, _ = writing(lambda _: desk.editing(f"Know {next(topics)}."), desk.UNTAUGHT, desk.answer, **settings)
    assert reasons(agent.improve(max_calls=150)) == ["Show the 3 learn cases nearest to each input, out of 60."]


def test_a_fault_in_none_of_a_races_cases_is_still_fixed(writing):
    def slips(request):
        is_slip = request.messages[-1].text in hard and "Take care" not in request.messages[0].text
        return desk.WRONG if is_slip else desk.answer(request)

    agent, _ = writing(lambda _: desk.editing("Take care."), desk.ALL_KNOWING, slips)
    in_order = sorted(agent.cases.list("learn"), key=lambda case: case.id)
    # A race has the first 20, and a study the last 21.
    hard = {case.input for case in (in_order[25], *in_order[45::3])}
    assert reasons(agent.improve(max_calls=140)) == ["Take care."]


def test_a_disliked_answer_does_not_hide_the_failed_cases_from_the_writer(writing):
    def script(request):
        return (garden.script() if request.output_schema else desk.answer)(request)

    agent, writer = writing(lambda _: desk.editing(), BUT_FOR_SALES, script, cases=desk.cases(40))
    (agent.folder / "rubric.md").write_text(garden.RUBRIC)
    garden.traffic(agent, 20)
    agent.improve()
    shown = writer.requests[0].messages[1].text
    assert "A person disliked it" in shown and "answer: no idea\nexpected: sales_team" in shown


def test_an_edit_for_disliked_answers_need_not_fix_a_labelled_case(writing):
    def script(request):
        is_labelled = not request.output_schema and " ill?" not in request.messages[-1].text
        return (desk.answer if is_labelled else garden.script())(request)

    def write(request):
        runs = request.messages[1].text.split("## Run ")[1:]
        if not runs:
            return garden.script()(request)  # It is the judge too.
        disliked = [number for number, run in enumerate(runs, 1) if "A person disliked it" in run]
        edit = {"part": "backstory", "new": "Give a step.", "reason": "Give a step.", "runs": disliked}
        return json.dumps({"edits": [edit]})

    agent, _ = writing(write, BUT_FOR_SALES, script, cases=desk.cases(40))
    (agent.folder / "rubric.md").write_text(garden.RUBRIC)
    garden.traffic(agent, 60)
    assert reasons(agent.improve()) == ["Give a step."]


def test_a_race_gets_the_share_of_a_cleanup_that_its_leader_does_not_need(writing):
    edits, proposers = desk.editing("Work hard.", "Know sales."), ["examples", "reflection"]
    agent, _ = writing(lambda _: edits, desk.UNTAUGHT, desk.answer, proposers=proposers)
    kept, *_ = agent.improve(max_calls=105).proposal.account.ideas
    assert (kept.author, kept.cases > 10) == ("examples", True)  # The rest of the budget pays for the first 10.
