import pytest
from playwright.sync_api import expect

from agent_self_improvement import Agent
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import desk, flows
from tests.helpers.browser import chromium
from tests.page.helpers import AXE
from tests.page.sites import ProcessSite, Site

OURS = ("http://127.0.0.1:", "blob:http://127.0.0.1:")
LONGEST_WAIT_MS = 120_000
"""Enough for a whole job on a busy machine. Only a failing test waits this long."""


@pytest.fixture
def make_site(tmp_path, serve, request, caplog):
    """Pass `database=database`, the fixture, to run on both stores, and `process=True` for `asi serve` itself."""
    sites = []

    def make(script=desk.answer, backstory=desk.UNTAUGHT, workflow=None, folder="help-desk", process=False, **settings):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "office.py").write_text(flows.OFFICE)
        model = {"model": "openai-compatible:scripted", "base_url": serve(ScriptedModel(script)).url}
        settings = {"embeddings": False, "proposers": ["examples"], "cycles": {"enabled": False}, **model, **settings}
        if request.config.getoption("--on-postgresql"):
            settings.setdefault("database", request.getfixturevalue("postgres").new_database())
        site = (ProcessSite if process else Site)(Agent.create(tmp_path / folder, backstory=backstory, **settings))
        if workflow:
            desk.adopt(site.agent, workflow=workflow)
        site.start()
        sites.append(site)
        return site

    yield make
    for site in sites:
        site.stop()
    assert [
        each.exc_text for each in caplog.get_records("call") if each.name == "uvicorn.error" and each.exc_info
    ] == []


@pytest.fixture(scope="package")
def browser(needs):
    """Not for the session: Playwright keeps an event loop running in this thread, which async tests cannot share."""
    expect.set_options(timeout=LONGEST_WAIT_MS)
    with chromium(needs) as launched:
        yield launched


@pytest.fixture
def page(browser):
    """It fails the test on a script error, a breach of the security policy, or a request to another host."""
    faults = []
    with browser.new_context(viewport={"width": 1360, "height": 860}) as context:
        context.set_default_timeout(LONGEST_WAIT_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(OURS) or faults.append(request.url))
        yield page
    assert faults == []


@pytest.fixture
def axe(page, needs):
    needs(AXE.exists(), "axe is not installed. Run `make page`.")
    page.add_init_script(path=AXE)
