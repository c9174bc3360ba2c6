"""From a wrong answer to a proven fix, and back."""

import re

from playwright.sync_api import expect

from tests.helpers import desk
from tests.page.helpers import chat, confirm, go, press


def test_chat_correct_improve_review_approve_and_roll_back(make_site, page, database):
    site = make_site(database=database)
    site.agent.cases.add(desk.cases(60))
    page.goto(site.link)
    expect(chat(page, "A letter about legal")).to_have_text(desk.WRONG)
    assert "token" not in page.url
    press(page, "Bad")
    expect(page.get_by_role("button", name="Bad")).to_have_attribute("aria-pressed", "true")
    press(page, "Correct")
    page.get_by_label("Share my words").check()
    confirm(page, "Remember it", **{"What it should know": "A letter about legal goes to legal_team."})
    expect(chat(page, "A letter about legal")).to_have_text("legal_team")
    expect(chat(page, "My note about sales")).to_have_text(desk.WRONG)

    go(page, "Overview")
    press(page, "Improve")
    page.get_by_label("Let me review it first").check()
    confirm(page, "Start")
    page.get_by_role("link", name="Open the proposal").click()
    expect(page.get_by_text("0% → 100%")).to_be_visible()
    expect(page.get_by_role("heading", name=re.compile("Fixed"))).to_be_visible()
    page.keyboard.press("a")
    page.keyboard.type("Looks right")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Approved by an operator. The gain is proven. Looks right")).to_be_visible()
    expect(chat(page, "My note about sales")).to_have_text("sales_team")

    go(page, "Versions")
    expect(page.get_by_text("proven better")).to_be_visible()
    press(page, "Roll back to this")
    confirm(page, "Make it active")
    expect(chat(page, "My note about sales")).to_have_text(desk.WRONG)
