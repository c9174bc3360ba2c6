"""The steps of action.yml, run as GitHub runs them, in a shallow clone of examples/ci and against a loopback API."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml

from agent_self_improvement.testing import ScriptedModel
from tests.helpers.forked import Forked
from tests.helpers.repository import Repository
from tests.helpers.warm_commands import warm_commands

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
EXAMPLE, PROMPT = ROOT / "examples/ci", "prompts/triage.md"
TEAMS = dict(line.split(",")[:2] for line in (EXAMPLE / "tests/cases.csv").read_text().splitlines())


def triage(request):
    team = TEAMS[request.messages[-1].text]
    return team if f"- {team}" in request.messages[0].text else "billing"


@pytest.fixture
def model():
    return ScriptedModel(triage)


@pytest.fixture
def origin(tmp_path, serve, model):
    shutil.copytree(EXAMPLE, tmp_path / "origin")
    ours = f'model = "openai-compatible:small"\nbase_url = "{serve(model).url}"'
    return Repository.holding(
        tmp_path / "origin", {"asi.toml": re.sub("model = .*", ours, (EXAMPLE / "asi.toml").read_text())}
    )


@pytest.fixture
def github():
    """Its first page of comments is full of other people's."""
    comments = [{"id": number, "body": "Looks good"} for number in range(100)]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            page = int(re.fullmatch(r"/repos/a/b/issues/7/comments\?per_page=100&page=(\d+)", self.path)[1])
            self.reply(comments[100 * (page - 1) : 100 * page])

        def do_POST(self):
            assert self.path == "/repos/a/b/issues/7/comments"
            comments.append({"id": len(comments), **self.sent()})
            self.reply({})

        def do_PATCH(self):
            comments[int(self.path.removeprefix("/repos/a/b/issues/comments/"))] |= self.sent()
            self.reply({})

        def sent(self):
            return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

        def reply(self, body):
            self.send_response(200 if self.headers["Authorization"] == "Bearer token" else 401)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", comments
        server.shutdown()


@pytest.fixture
def commands(monkeypatch):
    with warm_commands() as first:
        monkeypatch.setenv("PATH", f"{first}{os.pathsep}{Path(sys.executable).parent}", prepend=os.pathsep)
        yield


def run_action(folder, temporary, api, base, variables=()):
    """The exit status. The cache's steps are left out: their folder just stays from one run to the next."""
    values = {f"inputs.{name}": each.get("default") for name, each in ACTION["inputs"].items()}
    values |= {"inputs.cases": "tests/cases.csv", "inputs.against": base, "inputs.token": "token"}
    values["github.event.pull_request.number"] = "7"
    values["toJSON(env)"] = json.dumps(dict(variables))
    runner = {"GITHUB_ACTION_PATH": ROOT, "GITHUB_API_URL": api, "GITHUB_REPOSITORY": "a/b", "RUNNER_TEMP": temporary}
    runner |= {"GITHUB_OUTPUT": (output := temporary / "output"), "GITHUB_STEP_SUMMARY": temporary / "summary"}
    runner |= {"no_proxy": "127.0.0.1", **dict(variables)}
    for step in (step for step in ACTION["runs"]["steps"] if "run" in step):
        own = {name: values[text.strip("${ }")] for name, text in step.get("env", {}).items()}
        output.write_text("")
        done = subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], cwd=folder, env=os.environ | runner | own)
        if done.returncode:
            return done.returncode
        given = (line.split("=", 1) for line in output.read_text().splitlines())
        values |= {f"steps.{step.get('id')}.outputs.{name}": value for name, value in given}
    return 0


@pytest.mark.usefixtures("commands")
def test_each_push_updates_one_comment_and_the_base_is_paid_for_once(origin, model, github, tmp_path):
    (api, comments), base, prompt = github, origin.git("rev-parse", "HEAD").strip(), origin.read(PROMPT)
    origin.git("switch", "-qc", "edit")
    seen = []
    for push, text in enumerate((prompt.partition("- security")[0], f"{prompt}Be brief.\n")):
        origin.commit({PROMPT: text})
        model.requests.clear()
        status = run_action(origin.clone(tmp_path / f"push{push}", "--depth=1").path, tmp_path, api, base)
        on_the_base = sum(request.messages[0].text == prompt for request in model.requests)
        seen.append((status, len(comments), comments[-1]["body"].split("\n")[1][:9], on_the_base))
    assert seen == [(1, 101, "## Failed", 16 + 4 * 4), (0, 101, "## Passed", 0)]


@pytest.mark.usefixtures("commands")
def test_a_commands_results_are_kept_for_a_push_with_the_same_variables(origin, github, tmp_path):
    settings = f'command = "echo >> {(runs := tmp_path / "runs")}; echo $TEAM"\n{origin.read("asi.toml")}'
    origin.commit({"asi.toml": settings, "tests/cases.csv": "input,expected\na,billing\n"})
    counts = []
    for push, team in enumerate(("billing", "billing", "sales")):
        run_action(origin.clone(tmp_path / f"push{push}").path, tmp_path, github[0], "HEAD", {"TEAM": team})
        counts.append(len(runs.read_text()))
    assert counts == [1, 1, 2]


def test_the_examples_workflow_and_the_action_pass_actionlint(origin, needs):
    needs(shutil.which("actionlint"), "actionlint is not on PATH.")
    workflow = origin.read(name := ".github/workflows/prompts.yml")
    local = re.sub(r"OWNER/\S+", "./check", workflow)
    origin.write({name: local, "check/action.yml": (ROOT / "action.yml").read_text()})
    assert subprocess.run(["actionlint"], cwd=origin.path).returncode == 0
    origin.write({name: local.replace("max-usd", "max-euros")})
    assert subprocess.run(["actionlint"], cwd=origin.path).returncode == 1


def test_the_examples_pytest_check_fails_on_a_regression_and_says_why(origin):
    origin.commit({PROMPT: origin.read(PROMPT).partition("- security")[0]})
    statuses = []
    for ref in ("HEAD", "HEAD~1"):
        options = "-p", "agent_self_improvement.pytest_plugin", f"--asi-against={ref}"
        out, _ = (process := Forked("-m", "pytest", *options, cwd=origin.path)).communicate()
        statuses.append((process.returncode, "Someone changed my password" in out))
    assert statuses == [(0, False), (1, True)]
