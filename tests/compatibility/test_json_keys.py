"""The keys that the released docs show, on the command line and over HTTP, where the two must agree."""

import time

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.contracts.stored.cycles import Cycle
from agent_self_improvement.contracts.stored.questions import Question
from agent_self_improvement.delegation.workflow_library import Listing
from agent_self_improvement.views.proposals import AgreementView
from tests.helpers import desk
from tests.helpers.cli import Cli
from tests.helpers.worker import working

OUTCOME = "verdict reasons proposal_id version usage gates evidence plan"
RUN = "run_id status output error version usage confidence shortcut trial_id"
FACT = "id key value kind source revision"
CASE = "id input expected split tags"


def assert_keys(shown, documented):
    first = shown[0] if isinstance(shown, list) else shown
    assert set(documented.split()) - first.keys() == set()


def finished(agent, api, path, **body):
    with working(agent):
        job = api.post(path, json=body).json()
        while (job := api.get(f"/api/jobs/{job['id']}").json())["status"] == "running":
            time.sleep(0.05)
    return job


@pytest.fixture
def surfaces(tmp_path, serve, connect):
    settings = {"base_url": serve().url, "embeddings": False, "proposers": ["examples"], "cycles": {"enabled": False}}
    agent = Agent.create(tmp_path, "openai-compatible:small", backstory=desk.UNTAUGHT, **settings)
    agent.cases.add(desk.cases(60))
    return agent, Cli(tmp_path).json, connect(agent)


@pytest.mark.slow
def test_a_change_reads_the_same_on_both_surfaces(surfaces):
    _, asi, api = surfaces
    outcome = asi("improve", "--review")
    assert_keys(outcome, OUTCOME)
    assert_keys(outcome["usage"], "calls input_tokens output_tokens usd")
    approved = api.post(f"/api/proposals/{outcome['proposal_id']}/approve").json()
    assert (approved.keys(), approved["evidence"]) == (outcome.keys(), outcome["evidence"])

    report = asi("report")
    assert_keys(report, "path diff cases gates evidence commands")
    del report["path"]
    assert report == api.get(f"/api/proposals/{outcome['proposal_id']}").json()

    for command, route, keys in (
        ("proposals", "proposals", "id status author rationale risk"),
        ("history", "versions", "version parent author proven active activations"),
        ("audit", "audit", "sequence action hash"),
    ):
        assert_keys(oldest_first := asi(command), keys)
        assert oldest_first[::-1] == api.get(f"/api/{route}").json()
    for command, reply, keys in (
        ("show", api.get("/api/versions/2"), "version backstory tools workflow settings rules"),
        ("diff 1 2", api.get("/api/diff?old=1&new=2"), "name lines"),
        ("audit --verify", api.post("/api/audit/verify"), "ok head fault"),
        ("rubric", api.get("/api/rubric"), "text confirmed"),
    ):
        assert_keys(shown := asi(*command.split()), keys)
        assert shown == reply.json()
    assert_keys(asi("rollback"), "version previous")


@pytest.mark.slow
def test_runs_cases_and_facts_read_the_same_on_both_surfaces(surfaces):
    agent, asi, api = surfaces
    assert_keys(run := asi("run", "Where is my parcel?"), f"{RUN} questions")
    assert api.post("/api/runs", json={"input": "Hello"}).json().keys() == run.keys() - {"questions"}
    assert_keys(detail := asi("runs", run["run_id"]), f"{RUN} events feedback")
    assert detail == api.get(f"/api/runs/{run['run_id']}").json()

    assert_keys(cases := asi("cases", "list"), CASE)
    assert api.get("/api/cases").json()[0] in cases
    assert_keys(asi("cases", "remove", cases[0]["id"]), f"{CASE} was_example withdrawn_rules")

    assert_keys(card := asi("eval"), "score cases errors version usage slices worst")
    scored = finished(agent, api, "/api/eval", repeats=2)["result"]
    assert scored["pass_k"] == asi("eval", "--repeats", "2")["pass_k"] == pytest.approx([card["score"]] * 2)
    assert (scored.keys(), scored["score"]) == (card.keys() - {"results", "edited"}, card["score"])

    assert_keys(asi("memory", "add", "hours", "9 to 5"), FACT)
    assert asi("memory", "list") == api.get("/api/memory").json()
    assert_keys(asi("memory", "forget", "hours"), "revision added retired")

    assert_keys(token := asi("tokens", "create", "shop"), "name role token")
    assert api.post("/api/tokens", json={"name": "till"}).json().keys() == token.keys()
    assert_keys(api.get("/api/runs/nothing").json(), "error field")


@pytest.mark.slow
def test_a_trial_reads_the_same_on_both_surfaces(surfaces):
    agent, asi, api = surfaces
    trial = asi("trial", agent.improve(review=True).proposal_id)
    assert_keys(trial, "id proposal_id status reason share ratings pairs baseline_mean candidate_mean")
    assert [trial] == api.get("/api/trials").json()


@pytest.mark.slow
def test_the_api_can_refit(surfaces):
    agent, _, api = surfaces
    agent.improve()
    finished(agent, api, "/api/improve", refit=True)
    assert agent.versions.activations()[-1].kind == "refit"


@pytest.mark.slow
def test_the_other_commands_keep_their_keys(surfaces):
    agent, asi, _ = surfaces
    run = agent.run("Where is my parcel?")
    (agent.folder / "log.csv").write_text("input,output\nHi,Hello\n")
    (agent.folder / "more.csv").write_text("input,expected\nHi,sales_team\n")
    for command, keys in {
        "status": "version proven doing waiting failed_tries live next_steps",
        "trends": "versions days",
        "doctor": "ok checks",
        "label": "run_id input output kind why wants",
        f"feedback {run.id} --rating 1": "run_id rating notes",
        "episodes parcel": "run_id input output went_well corrections",
        "runs import log.csv": "added duplicates expired conversations feedback columns notes",
        "confidence": "is_calibrated outcomes brier base_brier thresholds",
        "breakers": "name count limit open_until",
        "epics add Launch": "id title status usage",
        "tasks add Pack": "id title status usage",
        "files add log.csv": "revision added retired",
        "files": "name passages",
        "tidy": "expired pruned revisions runs_deleted",
        "erase --user ann": "runs feedback facts cases versions_to_check",
        "cases add more.csv": "added duplicates conflicts columns sample notes suggested_scorer",
        "cases export out.csv": "path cases",
        "export": "path version files",
        "export --store": "path rows",
    }.items():
        assert_keys(asi(*command.split()), keys)


@pytest.mark.parametrize(
    ("printed", "keys"),
    [
        (Question, "id run_id kind question options"),
        (Cycle, "trigger verdict proposal_id usage"),
        (Listing, "name saved record fit"),
        (AgreementView, "agreement pairs checked"),
    ],
)
def test_the_records_that_commands_print_whole_keep_their_keys(printed, keys):
    assert_keys(printed.model_fields, keys)
