"""The table of results, and what is said before cases change."""

import time

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.contracts.errors import InfrastructureError
from tests.helpers import desk
from tests.helpers.worker import working

TAGGED = desk.cases(4, ["billing"], tags=["money"]) + desk.cases(3, ["sales"], 10) + desk.cases(2, ["returns"], 20)


def every_row(api, **query):
    rows, cursor = [], {}
    while True:
        reply = api.get("/api/results", params={"limit": 4, **query, **cursor})
        rows += reply.json()
        if "Next-Cursor" not in reply.headers:
            return rows
        cursor = {"cursor": reply.headers["Next-Cursor"]}


def outcomes(api, **query):
    return [(row["outcome"], desk.topic_of(row["case"]["input"])) for row in every_row(api, **query)]


def test_two_versions_compare_case_by_case_after_a_restart(make_agent, connect, model, database):
    agent = make_agent(desk.knowing("billing"), database=database)
    desk.adopt(agent, backstory=desk.knowing("sales"))
    agent.cases.add(TAGGED)
    agent.eval(version=1), agent.eval(version=2)
    api = connect(Agent.open(agent.folder, clients={"test:agent": model}))

    expected = [("broken", "billing")] * 4 + [("fixed", "sales")] * 3 + [("wrong", "returns")] * 2
    assert outcomes(api, against=1) == expected
    assert outcomes(api, against=1, show="wrong") == expected[:4] + expected[7:]
    assert outcomes(api, version=1, tag="money") == [("right", "billing")] * 4
    assert outcomes(api, q="TICKET 21") == [("wrong", "returns")]
    assert len(every_row(api, split="learn")) == len(agent.cases.list("learn"))
    summary = api.get("/api/results/summary", params={"against": 1}).json()
    assert (summary["baseline_score"], summary["score"]) == pytest.approx((4 / 9, 3 / 9))
    assert (summary["wrong"], summary["tags"]["money"]["outcomes"]) == (6, {"broken": 4})

    row = every_row(api, against=1)[0]
    assert (row["baseline_answer"]["output"], row["answer"]["output"]) == ("billing_team", desk.WRONG)
    detail = api.get(f"/api/results/answers/{row['answer']['evaluation_id']}").json()
    assert detail["evaluation"]["trajectory"]["messages"][-1]["text"] == row["case"]["input"]


def test_an_edited_case_loses_its_score_and_costs_one_call_to_score_again(make_agent, connect, model):
    api = connect(agent := make_agent(cases=TAGGED))
    agent.eval()
    edited, removed, *_ = (row["case"]["id"] for row in every_row(api))
    agent.cases.edit(edited, expected=desk.WRONG), agent.cases.remove(removed)
    assert api.get("/api/results/summary").json()["outcomes"] == {"wrong": 7, "unscored": 1}
    assert agent.eval().usage.calls == 1
    assert [row["case"]["id"] for row in every_row(api, show="right")] == [edited]


def test_only_the_stored_cases_on_the_versions_own_model_fill_the_table(make_agent, model):
    agent = make_agent(cases=TAGGED, clients={"test:other": model})
    agent.eval(TAGGED), agent.eval(model="test:other")
    assert agent.results.scorings() == {}


def test_a_scoring_that_scores_nothing_fails_with_its_cause(make_agent, connect):
    def refuse(request):
        raise InfrastructureError("The model replied 400.")

    api = connect(agent := make_agent(script=refuse, cases=TAGGED))
    with working(agent):
        job = api.post("/api/eval", json={}).json()
        while (job := api.get(f"/api/jobs/{job['id']}").json())["status"] == "running":
            time.sleep(0.05)
    assert (job["status"], "replied 400" in job["error"]) == ("failed", True)
    assert {(row["outcome"], row["answer"]["reason"]) for row in every_row(api)} == {
        ("error", "The model replied 400.")
    }


def test_an_import_says_first_what_comes_back_and_what_conflicts(make_agent, connect, database):
    api = connect(agent := make_agent(cases=TAGGED, database=database))
    gone = next(case for case in agent.cases.list() if case.input == TAGGED[0]["input"])
    agent.cases.remove(gone.id)
    rows, entries = [*TAGGED, TAGGED[1] | {"expected": "other_team"}], len(agent.audit.list())

    said = api.post("/api/cases", json={"rows": rows, "dry_run": True}).json()
    assert [each["id"] for each in said["removed_sample"]] == [gone.id]
    assert [{each["expected"] for each in same} for same in said["conflict_sample"]] == [{"billing_team", "other_team"}]
    assert (len(agent.cases.list()), len(agent.audit.list())) == (8, entries)

    assert api.post("/api/cases", json={"rows": rows, "restore": False}).json()["added"] == 1
    assert not agent.cases.find([gone.id])
    assert {row["case"]["expected"] for row in every_row(api, show="suspect")} == {"billing_team", "other_team"}
