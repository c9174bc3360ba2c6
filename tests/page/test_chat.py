"""Chat."""

import re

from playwright.sync_api import expect

from tests.helpers import desk
from tests.page.helpers import chat, confirm, go, press


def test_a_correction_leaves_its_chat_only_when_it_is_shared(make_site, page):
    site = make_site()
    page.goto(site.link)
    expect(chat(page, "A letter about legal")).to_have_text(desk.WRONG)
    for is_shared, said in ((False, "for this user"), (True, "for similar inputs.")):
        press(page, "Correct")
        page.get_by_label("Share my words").set_checked(is_shared)
        confirm(page, "Remember it", **{"What it should know": "A letter about legal goes to legal_team."})
        expect(page.get_by_text(said)).to_be_visible()
        assert (site.agent.run("A letter about legal", user="bob").output == "legal_team") == is_shared


def test_a_chat_keeps_its_version_draft_and_corrections_and_can_be_found_again(make_site, page):
    site = make_site(["First", " ", "Other"])
    desk.adopt(site.agent, backstory=desk.ALL_KNOWING)
    page.goto(site.link)
    go(page, "Chat")
    page.get_by_label("Version").select_option("1")
    say(page, "Hello")
    press(page, "Correct")
    page.get_by_label("What it should know").fill("Greet back.")
    page.keyboard.press("Escape")
    press(page, "Correct")
    confirm(page, "Remember it")
    page.get_by_label("Message").fill("Half a thought")
    page.get_by_role("link", name="Details").click()
    go(page, "Chat")
    page.reload()
    expect(page.get_by_role("list", name="Feedback")).to_contain_text("Greet back.")
    expect(page.get_by_label("Message")).to_have_value("Half a thought")
    press(page, "Send")
    expect(page.get_by_role("log").locator(".card").nth(1)).to_contain_text(re.compile("empty", re.IGNORECASE))
    assert [run.version for run in site.agent.runs.list()] == [1, 1]

    expect(chat(page, "Something else")).to_have_text("Other")
    page.get_by_role("navigation", name="Your chats").get_by_role("link", name="Hello 2 turns").click()
    expect(page.get_by_role("log")).to_contain_text("First")


def test_a_broken_connection_shows_the_true_state_and_runs_nothing_twice(make_site, page):
    site = make_site(["One", "Two"])
    page.goto(site.link)
    go(page, "Chat")
    log = page.get_by_role("log")

    page.route("**/api/runs/stream", lambda route: (route.fetch(), route.abort()), times=1)
    say(page, "Stored, though its reply was lost")
    expect(log.locator(".answer")).to_have_text(["One"])
    expect(page.get_by_label("Message")).to_have_value("")

    page.route("**/api/runs/stream", lambda route: route.abort(), times=1)
    say(page, "Never arrived")
    expect(log).to_contain_text("has not confirmed")
    page.route("**/api/chats/*", lambda route: route.abort())
    page.reload()
    expect(log.get_by_role("alert")).to_be_visible()
    expect(page.get_by_text("Try the agent")).to_be_hidden()
    page.unroute("**/api/chats/*")
    press(page, "Send it again")
    expect(log.locator(".answer")).to_have_text(["One", "Two"])
    assert len(site.agent.runs.list()) == 2


def say(page, text):
    page.get_by_label("Message").fill(text)
    press(page, "Send")
