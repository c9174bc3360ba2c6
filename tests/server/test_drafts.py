"""An edit that is tried before it is proposed."""

import pytest

from tests.helpers import desk

TICKET = "A ticket about sales"


def answers(reply):
    assert reply.status_code == 200, reply.text
    return [reply.json()[side]["output"] for side in ("active", "draft")]


def test_a_draft_runs_beside_the_active_version_and_leaves_no_trace(make_agent, connect):
    agent = make_agent()
    api = connect(agent)
    reply = api.post("/api/drafts/try", json={"backstory": desk.knowing("sales"), "input": TICKET})
    assert answers(reply) == [desk.WRONG, "sales_team"]
    assert "sales" in reply.json()["draft"]["trajectory"]["messages"][0]["text"]
    assert [api.get(f"/api/{each}").json() for each in ("runs", "proposals", "cases")] == [[], [], []]


def test_a_draft_of_a_saved_workflow_is_what_runs(make_agent, connect):
    workflow = "steps:\n  - name: ask\n    type: model\n    system: You know sales.\n    prompt: '{{ input }}'\n"
    reply = connect(make_agent()).post("/api/drafts/try", json={"workflow": workflow, "name": "new", "input": TICKET})
    assert answers(reply) == [desk.WRONG, "sales_team"]


def test_a_draft_of_a_tracked_file_leaves_the_file_alone(make_agent, connect, tmp_path):
    (file := tmp_path / "prompt.md").write_text(desk.UNTAUGHT)
    api = connect(make_agent(folder=tmp_path, backstory=None, files=["prompt.md"]))
    reply = api.post("/api/drafts/try", json={"files": {"prompt.md": desk.knowing("sales")}, "input": TICKET})
    assert (answers(reply), file.read_text()) == ([desk.WRONG, "sales_team"], desk.UNTAUGHT)


@pytest.mark.parametrize(
    ("edit", "status"),
    [
        ({"backstory": "Use AKIA" + "Q7ZP4XK2M9WD5TRB."}, 422),
        ({"files": {"other.md": "Text."}}, 422),
        ({"backstory": "Text.", "input": " "}, 422),
    ],
)
def test_a_bad_draft_reaches_no_model(make_agent, connect, model, edit, status):
    reply = connect(make_agent()).post("/api/drafts/try", json={"input": TICKET, **edit})
    assert (reply.status_code, model.requests) == (status, [])
