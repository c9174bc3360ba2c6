"""Signing in, a stale tab, and a server that goes away."""

import re

from playwright.sync_api import expect

from tests.helpers import desk, flows
from tests.page.helpers import go, press


def test_children_appear_a_stale_tab_changes_nothing_and_a_lost_connection_recovers(make_site, page, monkeypatch):
    monkeypatch.setenv("ASI_TOKEN", "a%fixed^token")
    script = flows.by_input(
        {"Split it": [flows.spawn("Part one", "Part two"), "Done"], "Part one": ["1"], "Part two": ["2"]}
    )
    site = make_site(script, tools=["spawn_and_await"], process=True)
    page.goto(site.link)
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("missing, wrong or revoked")
    page.get_by_label("Token").fill("a%fixed^token")
    page.keyboard.press("Enter")
    go(page, "Canvas")
    site.agent.run("Split it")
    expect(page.locator(".frame", has_text="Child run")).to_have_count(2)

    waiting = site.agent.propose(backstory="Mine.").proposal_id
    go(page, "Inbox")
    press(page, "Approve")
    desk.adopt(site.agent, settings={"temperature": 1})
    expect(page.get_by_text("Version 2", exact=True)).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Version 2 has become active since you saw version 1")
    assert (site.agent.status.version, site.agent.proposals.get(waiting).status) == (2, "review")
    page.keyboard.press("Escape")
    press(page, "Test it on version 2")
    expect(page.get_by_text(re.compile("· On version 2"))).to_be_visible()

    go(page, "Backstory")
    press(page, "Edit")
    page.get_by_role("textbox", name="Backstory").fill("Half a thought")
    go(page, "Cases")
    go(page, "Backstory")
    expect(page.get_by_role("textbox", name="Backstory")).to_have_value("Half a thought")

    go(page, "Memory")
    site.stop()
    expect(page.get_by_text("The connection is lost")).to_be_visible()
    site.agent.memory.add("while away", "The shop is green.")
    site.start()
    expect(page.get_by_text("The shop is green.")).to_be_visible()
    expect(page.get_by_text("The connection is lost")).to_be_hidden()
    assert "a%fixed^token" not in site.link + (site.agent.folder / "serve.log").read_text()
