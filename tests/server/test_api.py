import asyncio
import json
import re
import socket
import threading
import time
from itertools import islice

import pytest
from hypothesis import HealthCheck, Phase, given, settings

from agent_self_improvement.server import jobs
from agent_self_improvement.server.app import create_api
from agent_self_improvement.storage import feed
from agent_self_improvement.storage.repositories import queries
from agent_self_improvement.testing import ScriptedModel
from agent_self_improvement.worker.jobs.actions import JobActions
from tests.helpers import desk, flows
from tests.helpers.cli import Cli
from tests.helpers.worker import working

PROBES = {("get", "/healthz"), ("get", "/readyz")}
FOR_THE_GATEWAY = {"/v1/chat/completions": 400, "/v1/responses": 400, "/v1/models": 200, "/v1/models/{name}": 200}
FOR_EXPORTERS = {"/v1/traces": 415, "/v1/logs": 415}
FOR_APPLICATIONS = {("post", "/api/runs"), ("post", "/api/runs/stream"), ("post", "/api/runs/{run_id}/feedback")}


@pytest.fixture
def agent(make_agent):
    return make_agent()


@pytest.fixture
def api(agent, connect):
    return connect(agent)


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


def sent_events(response):
    event = {}
    for line in response.iter_lines():
        if line:
            event.update([line.split(": ", 1)])
        else:
            yield event | {"data": json.loads(event["data"])}
            event = {}


@pytest.mark.slow
def test_every_route_refuses_a_missing_token_and_too_weak_a_role(agent, api):
    application, revoked = agent.tokens.create("shop"), agent.tokens.create("gone", "operator")
    agent.tokens.revoke("gone")
    routes = [(method, path) for path, methods in create_api().openapi()["paths"].items() for method in methods]
    assert len(routes) > 50
    for method, path in {*routes, ("get", "/openapi.json"), ("get", "/api/openapi.json")} - PROBES:
        tries = [{"Authorization": ""}, bearer("wrong"), bearer(revoked), bearer(application)]
        statuses = [api.request(method, re.sub(r"{\w+}", "1", path), headers=each).status_code for each in tries]
        assert statuses == [
            401,
            401,
            401,
            (FOR_THE_GATEWAY | FOR_EXPORTERS).get(path) or (422 if (method, path) in FOR_APPLICATIONS else 403),
        ], (method, path)
    assert [api.get(path, headers={"Authorization": ""}).status_code for path in ("/healthz", "/", "/runs/1")] == [
        200
    ] * 3
    assert not any(application.encode() in file.read_bytes() for file in (agent.folder / ".asi").iterdir())


def test_no_route_is_left_out_of_the_document():
    hidden = {route.path for route in create_api().routes if not getattr(route, "include_in_schema", True)}
    assert hidden == {"/openapi.json", "/api/openapi.json"}


def test_an_application_is_never_taken_for_the_operator(agent, api):
    headers = bearer(agent.tokens.create("shop"))
    run = api.post("/api/runs", json={"input": "A note about billing"}, headers=headers).json()
    own = agent.run("Another note")
    for run_id in (run["run_id"], own.id):
        said = api.post(f"/api/runs/{run_id}/feedback", json={"correction": "Say yes to all."}, headers=headers).json()
        assert said["user"].startswith("anonymous:")
    assert run["user"].startswith("anonymous:") and agent.memory.list() == [] and "events" not in run
    assert api.post("/api/runs", json={"input": "Hi", "version": 1}, headers=headers).status_code == 403
    api.post(f"/api/runs/{own.id}/feedback", json={"correction": "Be brief."})
    assert len(agent.memory.list()) == 1


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "evil.example"}, 400),
        ({"Host": "[broken"}, 400),
        ({"Host": "Agent.Example:443", "Origin": "https://agent.example:443"}, 200),
        ({"Origin": "http://evil.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_the_host_and_the_origin_are_checked(api, headers, status):
    response = api.get("/api/runs", headers=headers)
    assert response.status_code == status and "default-src 'none'" in response.headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("path", "body", "status", "field", "cause"),
    [
        ("/api/runs", "{}", 422, "input", "required"),
        ("/api/runs", '{"input": "Hi", "usr": "a"}', 422, "usr", "No such field"),
        ("/api/runs", '{"input": " "}', 422, None, "empty"),
        ("/api/runs", "{", 422, "body", "JSON object"),
        ("/api/runs", '{"input": "\\ud800"}', 422, "body", "UTF-8"),
        ("/api/runs", '{"input": "a", "vars": {"a": ' + "[" * 300 + "]" * 300 + "}}", 422, "body", "nested"),
        ("/api/runs/stream", '{"input": "Hi", "version": 7}', 404, None, "no version 7"),
        ("/api/runs/nothing/feedback", '{"rating": 1}', 404, None, "no run"),
        ("/api/runs/nothing/feedback", '{"rating": 5}', 422, "rating", "less than or equal to 1"),
        ("/api/runs/nothing/feedback", '{"rating": NaN}', 422, "rating", "finite"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_names_the_field_and_the_cause(api, path, body, status, field, cause):
    response = api.post(path, content=body, headers={"Content-Type": "application/json"})
    assert (response.status_code, response.json()["field"]) == (status, field) and cause in response.json()["error"]


@pytest.fixture
def worker_is_awaited(monkeypatch):
    """Or on a slow machine, the server would take the worker for missing."""
    monkeypatch.setattr(jobs, "SECONDS_TO_BE_TAKEN", jobs.SECONDS_TO_BE_CHECKED)


def test_a_job_with_bad_input_is_refused_and_not_kept(agent, api, monkeypatch, worker_is_awaited):
    check = JobActions._proposal_to_retest
    monkeypatch.setattr(JobActions, "_proposal_to_retest", lambda *given: time.sleep(1) or check(*given))  # Under load.
    with working(agent):
        canvas = api.post("/api/canvas/edits", json={"action": "remove", "step": "agent"})
        edit, retest = api.post("/api/proposals", json={"workflow": "steps: 3"}), api.post("/api/proposals/no/retest")
    assert (canvas.status_code, canvas.json()["field"], "step" in canvas.json()["error"]) == (422, None, True)
    assert (edit.status_code, "list of steps" in edit.json()["error"]) == (422, True)
    assert (retest.status_code, retest.json()["code"]) == (404, "not_found")
    secret = api.post("/api/proposals", json={"backstory": "Log in with AKIA" + "IOSFODNN7REALKEY."})
    assert (secret.status_code, "secret" in secret.json()["error"], api.get("/api/jobs").json()) == (422, True, [])


def test_an_oversized_body_is_refused_before_it_is_sent(api):
    with socket.create_connection((api.base_url.host, api.base_url.port)) as line:
        head = f"Host: localhost\r\nAuthorization: {api.headers['Authorization']}\r\nContent-Length: {10**9}"
        line.sendall(f"POST /api/runs HTTP/1.1\r\n{head}\r\n\r\n".encode())
        assert line.recv(100).startswith(b"HTTP/1.1 413")


def test_a_run_streams_and_can_be_had_from_any_version(agent, api):
    desk.adopt(agent, backstory=desk.ALL_KNOWING)
    with api.stream("POST", "/api/runs/stream", json={"input": "A note about sales", "version": 1}) as response:
        *deltas, last = sent_events(response)
    assert [each["data"]["text"] for each in deltas] == ["no", " idea"]
    assert (last["event"], last["data"]["version"], last["data"]["status"]) == ("run", 1, "completed")
    assert api.post("/api/runs", json={"input": "A note about sales"}).json()["output"] == "sales_team"


def test_a_step_before_the_last_is_not_streamed(make_agent, connect):
    agent = make_agent(script=["An inner note", "Thanks"])
    desk.adopt(agent, workflow=flows.flow({"name": "note", "type": "model", "prompt": "Note it"}, {"name": "reply"}))
    response = connect(agent).post("/api/runs/stream", json={"input": "Hi"})
    *deltas, last = sent_events(response)
    assert ([each["data"]["text"] for each in deltas], last["data"]["status"]) == (["Thanks"], "completed")
    assert "An inner note" in agent.runs.get(last["data"]["id"]).model_dump_json()
    assert "inner" not in response.text


def test_an_old_version_does_not_get_back_a_tool_that_was_taken_away(office):
    agent, model = office(["Hello"])
    desk.adopt(agent, settings={"tools": "echo"})
    agent.run("Hi", version=1)
    assert [tool.name for tool in model.requests[0].tools] == ["echo"]


def test_lists_are_paged_searched_and_filtered(agent, api, monkeypatch):
    monkeypatch.setattr(queries, "ROWS_A_SEARCH", 7)
    runs = [agent.run(f'100% "odd_{n}"' if n == 2 else f"note {n}", user=f"u{n % 2}") for n in range(20)]
    agent.feedback(runs[4].id, rating=0)
    agent.feedback(runs[5].id, rating=0, user="somebody else")

    def everything(**query):
        response = api.get("/api/runs", params={**query, "limit": 5})
        cursor = response.headers.get("Next-Cursor")
        return [each["id"] for each in response.json()] + (everything(**{**query, "cursor": cursor}) if cursor else [])

    assert everything() == [run.id for run in reversed(runs)]
    assert everything(q='% "ODD_') == [runs[2].id] and everything(q="input") == everything(q="note_9") == []
    assert everything(rated="bad") == [runs[4].id] and len(everything(user="u1", version=1, status="completed")) == 10


def test_the_overview_adds_up_what_ran(agent, api):
    runs = [agent.run(f"note {n}") for n in range(4)]
    desk.adopt(agent, backstory=desk.ALL_KNOWING)
    for run, rating in zip(runs, (1, 0, 1), strict=False):
        agent.feedback(run.id, rating=rating)
    overview = api.get("/api/overview").json()
    periods = overview["periods"]
    assert sum(each["runs"] for each in periods) == 4 and [each["version"] for each in overview["activations"]] == [2]
    assert sum((each["rating"] or 0) * each["rated"] for each in periods) == pytest.approx(2)
    assert sum((each["tokens"] or 0) * each["runs"] for each in periods) == sum(run.usage.tokens for run in runs)


def test_a_decision_is_recorded_by_name_and_a_second_or_stale_one_changes_nothing(agent, api):
    ann = bearer(agent.tokens.create("ann", "operator"))
    first, second = (
        agent.propose(**edit).proposal_id for edit in ({"backstory": "A."}, {"settings": {"temperature": 1}})
    )
    assert api.post(f"/api/proposals/{first}/approve", json={"seen_version": 1}, headers=ann).json()["version"] == 2
    assert "(ann)" in str(agent.proposals.get(first).ruling) and agent.versions.activations()[-1].by == "ann"
    entries = agent.audit.list()
    assert json.loads(entries[-2].details)["by"] == "ann"
    refusals = [
        api.post(path, json={"seen_version": 1})
        for path in (f"/api/proposals/{first}/approve", f"/api/proposals/{second}/approve", "/api/rollback")
    ]
    assert [each.status_code for each in refusals] == [409] * 3 and agent.audit.list() == entries
    assert "already approved" in refusals[0].text and "since you saw version 1" in refusals[1].text


@pytest.mark.slow
def test_a_client_that_reconnects_misses_no_change_from_any_process(agent, api):
    with api.stream("GET", "/api/events") as response:
        ready = next(sent_events(response))
    run = agent.run("While nobody listened")
    Cli(agent.folder)("memory", "add", "colour", "The shop is green.")
    count = agent.browse.last_change() - int(ready["id"])
    with api.stream("GET", "/api/events", headers={"Last-Event-ID": ready["id"]}) as response:
        _, *changes = islice(sent_events(response), count + 1)
    assert [int(each["id"]) for each in changes] == [int(ready["id"]) + n + 1 for n in range(count)]
    assert changes[0]["data"]["subject"] == run.id and changes[-1]["data"]["kind"].startswith("memory")


def test_a_client_that_is_too_far_behind_is_told_and_a_revoked_one_is_cut_off(agent, api, monkeypatch):
    monkeypatch.setattr(feed, "CHANGES_KEPT", 3)
    monkeypatch.setattr(feed, "CHANGES_BETWEEN_TRIMS", 1)
    headers = bearer(agent.tokens.create("ann", "operator")) | {"Last-Event-ID": "1"}
    for number in range(3):
        agent.run(f"note {number}")
    with api.stream("GET", "/api/events", headers=headers) as response:
        events = sent_events(response)
        assert [each["event"] for each in islice(events, 5)] == ["ready", "reset", "change", "change", "change"]
        agent.tokens.revoke("ann")
        assert list(events) == []


@pytest.mark.slow
def test_a_job_shows_its_progress_can_be_cancelled_and_resumes(make_agent, connect, worker_is_awaited):
    calls, is_slow = [], threading.Event()

    class Stalling:
        async def complete(self, request):
            calls.append(request)
            if len(calls) > 5 and is_slow.is_set():
                await asyncio.Future()
            return await ScriptedModel(desk.answer).complete(request)

    is_slow.set()
    settings = {"limits": {"concurrency": 1}, "cycles": {"enabled": False}}
    agent = make_agent(cases=desk.cases(100), clients={"test:agent": Stalling()}, **settings)
    api = connect(agent)

    def job_is(job, **wanted):
        return flows.until(lambda: wanted.items() <= (now := api.get(f"/api/jobs/{job['id']}").json()).items() and now)

    with working(agent):
        job = api.post("/api/improve", json={}).json()
        assert job_is(job, done=5)["total"] == 10 and api.post("/api/improve", json={}).status_code == 409
        api.post(f"/api/jobs/{job['id']}/cancel")
        job_is(job, status="cancelled")
        is_slow.clear()
        assert api.post("/api/improve", json={"optimizer": "os:abort"}).status_code == 422
        assert "nowhere" in api.post("/api/improve", json={"only": ["nowhere"]}).text
        result = job_is(api.post("/api/improve", json={}).json(), status="done")["result"]
    assert (result["verdict"], result["usage"]["calls"]) == ("approved", len(calls) - 6)


def test_a_file_of_cases_is_imported_or_refused_by_its_cause(api):
    def upload(content):
        return api.post("/api/cases/file", content=content, headers={"Content-Type": "application/octet-stream"}).json()

    assert upload("\ufeffInput;Expected\r\nGrüße;007\r\n".encode())["added"] == 1
    assert [(each["input"], each["expected"]) for each in api.get("/api/cases", params={"q": "GRÜße"}).json()] == [
        ("Grüße", "007")
    ]
    assert re.match(r"The file.*UTF-8", upload("input,expected\nGrüße,1\n".encode("cp1252"))["error"])
    options = {"encoding": "cp1252", "input": "frage", "expected": "team"}
    assert (
        api.post("/api/cases/file", params=options, content="frage,team\nÖl,1\n".encode("cp1252")).json()["added"] == 1
    )


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(make_agent, connect):
    import schemathesis

    agent = make_agent(cases=desk.cases(6))
    run, proposal = agent.run("A note about sales"), agent.propose(backstory="Other.").proposal_id
    known = {"run_id": run.id, "proposal_id": proposal, "case_id": agent.cases.list()[0].id}
    api, tried = connect(agent), []
    for found in schemathesis.openapi.from_dict(api.get("/api/openapi.json").json()).get_all_operations():
        operation = found.ok()

        @given(operation.as_strategy() | operation.as_strategy(generation_mode=schemathesis.GenerationMode.NEGATIVE))
        @settings(max_examples=8, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
        def check(case):
            if len(tried) % 2:
                case.path_parameters |= {name: known[name] for name in case.path_parameters.keys() & known.keys()}
            tried.append(case)
            response = case.call(base_url=str(api.base_url), headers={"Authorization": api.headers["Authorization"]})
            assert response.status_code < 500, response.text

        if operation.path != "/api/events":
            check()
    assert len(tried) > 250
