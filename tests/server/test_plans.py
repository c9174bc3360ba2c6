"""Tasks over HTTP: their true states, and the marks that fit."""

import pytest

from agent_self_improvement.testing import call
from tests.helpers import flows


@pytest.fixture
def waiting(office, connect):
    """A task of an epic, whose run waits for an answer."""
    scripts = {"Ask": [call("interview")]}
    agent, _ = office(flows.by_input(scripts), tools=["spawn_and_await"])
    epic = agent.plans.add_epic("Launch")
    task = agent.plans.add_task("Find out", epic_id=epic.id)
    scripts["Go"] = [flows.spawn({"input": "Ask", "task_id": task.id, "tools": ["interview"]})]
    return agent, connect(agent), agent.run("Go"), epic, task


def states(api, kind="tasks"):
    return [(each["status"], each["marks"]) for each in api.get(f"/api/{kind}").json()]


def mark(api, item, word):
    return api.patch(f"/api/plans/{item.id}", json={"mark": word}).status_code


def test_a_task_has_the_state_of_its_run_and_done_ends_that(waiting):
    agent, api, run, _, task = waiting
    assert states(api) == states(api, "epics") == [("waiting", ["done", "cancelled"])]
    agent.runs.pause(run.id)
    assert states(api) == [("paused", ["done", "cancelled"])]
    assert mark(api, task, "done") == 204
    assert ([child.status for child in agent.runs.children(run)], agent.questions.list()) == (["cancelled"], [])
    assert (states(api), states(api, "epics")) == ([("done", ["open"])], [("done", [])])
    assert [mark(api, task, word) for word in ("cancelled", "done", "open")] == [409, 204, 204]
    assert states(api) == [("ready", ["done", "cancelled"])]


@pytest.mark.parametrize("word", ["done", "cancelled"])
def test_a_closed_epic_closes_its_tasks_and_takes_no_more(waiting, word):
    agent, api, run, epic, _ = waiting
    assert (mark(api, epic, word), states(api)) == (204, [(word, [])])
    assert [child.status for child in agent.runs.children(run)] == ["cancelled"]
    refused = api.post("/api/tasks", json={"title": "Late", "epic_id": epic.id})
    assert (refused.json()["code"], len(agent.plans.tasks())) == ("conflict", 1)


def test_the_end_users_who_have_tasks_are_listed(make_agent, connect, database):
    agent = make_agent(database=database)
    for user in ("ann", "bob", None, "ann"):
        agent.plans.add_task("Call back", user=user)
    api = connect(agent)
    assert api.get("/api/tasks/owners").json() == [{"user": "ann", "tasks": 2}, {"user": "bob", "tasks": 1}]
    assert api.get("/api/tasks/owners?q=BO").json() == [{"user": "bob", "tasks": 1}]
