import gc
import os
import shutil
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from itertools import count

import httpx2
import pytest
import stamina
import uvicorn
from hypothesis import settings

from agent_self_improvement import Agent
from agent_self_improvement.contracts.ids import AgentId, ProposalId, RunId
from agent_self_improvement.server.app import create_app
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import certificates, depot, desk, flows
from tests.helpers.postgres import Postgres, find_programs
from tests.helpers.servers import Server
from tests.helpers.word_vectors import embed

SECRET = "the-operators-secret"
MEMORY = "/dev/shm"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--on-postgresql", action="store_true", help="Give every agent from make_agent a PostgreSQL store."
    )


def pytest_configure():
    gc.disable()  # Until the tests are collected. That is mostly imports, whose objects all live on.
    certificates.read_each_bundle_once()
    # The store waits for the disk at every commit, so the tests' folders are in memory where there is room.
    with suppress(OSError, AttributeError):
        memory = os.statvfs(MEMORY)
        if memory.f_bavail * memory.f_frsize > 2**31 and not memory.f_flag & (os.ST_NOEXEC | os.ST_RDONLY):
            os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", MEMORY)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Whatever needs PostgreSQL or a browser is slow."""
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if {"postgres", "page"} & {*item.fixturenames} or any(each == "postgresql" for each in parameters):
            item.add_marker("slow")
        if "built_once" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group(item.path.stem))  # One process, so that it is built only once.
    if hasattr(config, "workerinput"):  # The slow go first, so that no process is left alone with one at the end.
        items.sort(key=lambda item: item.get_closest_marker("slow") is None)


def pytest_collection_finish():
    """What is imported by now lives on, and each full collection would go through it all again."""
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    """An agent puts its folder on the path. Left there, hundreds of them would slow every later import."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    known = {*sys.path_importer_cache}
    yield
    for folder in {*sys.path}.intersection(sys.path_importer_cache) - known:
        del sys.path_importer_cache[folder]


@pytest.fixture(autouse=True)
def no_real_provider(monkeypatch):
    for name in list(os.environ):
        if name.startswith(
            (
                "OPENAI_",
                "ANTHROPIC_",
                "GEMINI_",
                "GOOGLE_",
                "OLLAMA_",
                "ASI_",
                "OTEL_",
                "LETTA_",
                "AWS_",
                "AZURE_",
                "OPENROUTER_",
                "LANGSMITH_",
                "LANGCHAIN_",
            )
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv(
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1"
    )  # Or each pytest that a test starts would load all of ours.


@pytest.fixture(autouse=True)
def seeded_heldout_order(monkeypatch):
    """A proposal's id seeds the order in which it meets the held-out cases."""
    numbers = count()
    monkeypatch.setattr(ProposalId, "random", lambda: ProposalId.of(next(numbers)))


@pytest.fixture
def seeded_ids(monkeypatch):
    """A run's id and the agent's decide which runs are drawn, and in what order open cases are met."""
    numbers = count()
    for kind in (RunId, AgentId):
        monkeypatch.setattr(kind, "random", lambda kind=kind: kind.of(next(numbers)))


@pytest.fixture
def no_backoff():
    with stamina.set_testing(True, attempts=10, cap=True):
        yield


@pytest.fixture
def model():
    return ScriptedModel(desk.answer)


@pytest.fixture
def make_agent(tmp_path, model, request):
    def make(backstory=desk.UNTAUGHT, *, cases=(), script=None, folder="agent", clients=None, **settings):
        clients = {"test:agent": ScriptedModel(script) if script else model, **(clients or {})}
        settings = {"embeddings": False, "proposers": ["examples"], **settings}
        # A fixed sample after every proof would slow down hundreds of tests that never read it.
        settings["evidence"] = {"estimate_cases": 0, **settings.get("evidence", {})}
        if request.config.getoption("--on-postgresql"):
            settings.setdefault("database", request.getfixturevalue("postgres").new_database())
        agent = Agent.create(tmp_path / folder, "test:agent", backstory=backstory, clients=clients, **settings)
        if cases:
            agent.cases.add(cases)
        return agent

    return make


@pytest.fixture(scope="session")
def built_agents():
    return {}


@pytest.fixture
def built_once(built_agents, tmp_path, tmp_path_factory, model, pytestconfig):
    """For a costly start that several tests share. Each gets its own copy of the agent, and what `build` returned.

    `build` makes the agent in the usual folder, and depends only on the options.
    """

    def copy(build, client=model, **options):
        folder, key = tmp_path / "agent", (build.__code__, repr(options))
        if key in built_agents and not pytestconfig.getoption("--on-postgresql"):
            kept, result, proposals = built_agents[key]
            shutil.copytree(kept, folder, dirs_exist_ok=True)
            for _ in proposals:
                ProposalId.random()  # The seeded ids go on from where the copy's left off.
        else:
            result, kept = build(**options), tmp_path_factory.mktemp("built")
            # By another process: to close a file drops every lock that this one has on it, SQLite's included.
            subprocess.run(["cp", "-Rp", f"{folder}/.", kept], check=True)
            built_agents[key] = kept, result, Agent.open(folder, clients={"test:agent": client}).proposals.list()
            client.requests.clear()
        return Agent.open(folder, clients={"test:agent": client}), result

    return copy


@pytest.fixture
def write_code(tmp_path):
    def write(name, source):
        (tmp_path / "agent").mkdir(exist_ok=True)
        (tmp_path / "agent" / name).write_text(source)

    return write


@pytest.fixture
def office(make_agent, write_code):
    """Makes an agent that has the office's tools, and gives it with its model."""
    write_code("office.py", flows.OFFICE)

    def make(script=(), workflow=None, tools=(), **settings):
        model = ScriptedModel(script)
        agent = make_agent(tools=[*flows.OFFICE_TOOLS, *tools], clients={"test:agent": model}, **settings)
        if workflow:
            desk.adopt(agent, workflow=workflow)
        return agent, model

    return make


@pytest.fixture
def serve():
    servers = []

    def start(model=None):
        servers.append(Server(model or ScriptedModel(desk.answer)))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="session")
def needs():
    """Skips on a user's machine for want of something that CI always has."""

    def check(available, reason):
        if not available:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)

    return check


@pytest.fixture
def make_depot(make_agent, write_code):
    write_code("depot.py", depot.SOURCE)
    return lambda **settings: depot.Depot(make_agent, **settings)


@pytest.fixture
def word_vectors(monkeypatch):
    monkeypatch.setattr("agent_self_improvement.context.embedder._embed", embed)


@pytest.fixture(scope="session")
def postgres(needs, pytestconfig):
    """Each database is hundreds of files to copy and delete. They go in memory, unless every test gets one."""
    needs(find_programs(), "PostgreSQL's server is not installed.")
    fits = os.environ.get("PYTEST_DEBUG_TEMPROOT") == MEMORY and not pytestconfig.getoption("--on-postgresql")
    yield (server := Postgres(parent=MEMORY if fits else None))
    server.remove()


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    """The `database` setting, for a test that must hold on both."""
    return request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None


@pytest.fixture
def connect():
    """Serves an agent's API from a thread, with no worker, and gives an operator's client."""
    running = []

    def start(agent):
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        app = create_app(agent, SECRET, ["agent.example"], lambda: server.should_exit)
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        address, headers = f"http://127.0.0.1:{listener.getsockname()[1]}", {"Authorization": f"Bearer {SECRET}"}
        client = httpx2.Client(base_url=address, headers=headers, timeout=30, trust_env=False, verify=False)
        running.append((server, thread, client))
        return client

    yield start
    for server, thread, client in running:
        client.close()
        server.should_exit = True
        thread.join(10)
