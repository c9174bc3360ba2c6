"""Memory, and its entries in Audit."""

from playwright.sync_api import expect

from agent_self_improvement.testing import call
from tests.page.helpers import confirm, go, press, serious_violations


def test_a_held_fact_shows_its_run_and_what_it_replaces_and_audit_tells_it_in_words(make_site, page, axe):
    planted = call("memory_write", key="refunds", value="Ninety days.", reason="They said so.", scope="shared")
    site = make_site([planted, "Noted."], tools=["memory_write"])
    site.agent.memory.add("refunds", "Thirty days.")
    site.agent.memory.add("seat", "Window.", user="ann")
    run = site.agent.run("Remember it", user="mallory")
    page.goto(site.link)

    go(page, "Memory")
    page.get_by_role("link", name="ann", exact=True).click()
    expect(page.locator("tbody td.wide")).to_have_text(["Window."])
    press(page, "Add a fact")
    page.get_by_label("Key").fill("Refunds")
    expect(page.get_by_role("dialog")).to_contain_text("Thirty days.")
    page.keyboard.press("Escape")

    go(page, "Memory")
    page.get_by_label("Show").select_option("held")
    expect(page.get_by_role("heading", name="refunds")).to_be_visible()
    go(page, "Inbox")
    expect(page.get_by_role("navigation", name="Inbox")).to_contain_text("Ninety days.")
    expect(page.locator(".message .text")).to_have_text(["Ninety days.", "Thirty days."])
    expect(page.get_by_role("link", name="a run of mallory")).to_have_attribute("href", f"/runs/{run.id}")
    assert serious_violations(page) == []
    press(page, "Share with everyone")
    expect(page.get_by_text("No held fact")).to_be_visible()

    go(page, "Audit")
    entry = page.get_by_role("row").filter(has_text="memory.approved")
    expect(entry).to_contain_text("Added: refunds → Ninety days.")
    expect(entry).to_contain_text("Removed: refunds → Thirty days.")
    expect(entry.get_by_role("link", name="In memory")).to_have_count(1)
    entry.get_by_role("button", name="Undo").click()
    confirm(page, "Undo it")
    assert [fact.value for fact in site.agent.memory.list()] == ["Thirty days."]
