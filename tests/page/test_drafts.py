"""A prompt is edited as a draft, which stays until it is active or discarded."""

from playwright.sync_api import expect

from tests.helpers import desk
from tests.page.helpers import confirm, go, press, serious_violations

KEY = "AKIA" + "Q7ZP4XK2M9WD5TRB"


def test_a_draft_outlasts_a_refusal_a_rejection_and_another_change(make_site, page, axe):
    site = make_site()
    site.agent.cases.add(desk.cases(40))
    page.goto(site.link)
    go(page, "Backstory")
    press(page, "Edit")
    text, why, dialog = page.get_by_label("Backstory"), page.get_by_label("Why"), page.get_by_role("dialog")

    text.fill("")
    press(page, "Propose")
    expect(dialog.get_by_text("The draft is empty")).to_be_visible()
    press(page, "Cancel")

    text.fill(desk.ALL_KNOWING + KEY)
    why.fill("Name the teams")
    press(page, "Propose")
    press(page, "Propose")
    expect(dialog.get_by_role("alert")).to_contain_text("secret")
    page.reload()
    expect(text).to_have_value(desk.ALL_KNOWING + KEY)
    expect(why).to_have_value("Name the teams")

    text.fill(desk.ALL_KNOWING)
    page.get_by_label("Input to try").fill("A note about sales")
    press(page, "Try it")
    expect(page.get_by_role("region", name="Version 1")).to_contain_text(desk.WRONG)
    expect(page.get_by_role("region", name="Your draft")).to_contain_text("sales_team")

    press(page, "Propose")
    page.get_by_label("Let me review it first").check()
    confirm(page, "Propose")
    expect(page.get_by_text("Waiting for review", exact=True)).to_be_visible()
    expect(page.get_by_role("button", name="Proposed")).to_be_disabled()
    site.agent.proposals.reject(site.agent.proposals.list()[0].id)
    expect(page.get_by_text("Rejected", exact=True)).to_be_visible()

    desk.adopt(site.agent, backstory=desk.knowing("legal"))
    expect(page.get_by_role("alert")).to_contain_text("+Route the ticket. You know: legal.")
    expect(text).to_have_value(desk.ALL_KNOWING)
    assert serious_violations(page) == []

    press(page, "Propose")
    page.get_by_label("Let me review it first").check()
    confirm(page, "Propose")
    expect(page.get_by_text("Waiting for review", exact=True)).to_be_visible()
    page.route("**/api/versions/3", lambda _: None)  # The approval is seen before its version.
    desk.wait_for(site.agent.proposals.approve(site.agent.proposals.list()[-1].id))
    expect(page.get_by_text("Waiting for review", exact=True)).to_have_count(0)
    expect(text).to_have_value(desk.ALL_KNOWING)
    page.unroute("**/api/versions/3")
    expect(page.get_by_text("Your draft is active, in version 3")).to_be_visible()
    expect(text).to_have_count(0)


def test_a_tracked_file_is_edited_with_its_own_line_ends(make_site, page, tmp_path):
    (tmp_path / "a.md").write_bytes(b"Route the ticket.\r\nBe brief.\r\n")
    (tmp_path / "b.md").write_text("Be kind.\n")
    site = make_site(backstory=None, folder=".", files=["b.md", "a.md"])
    page.goto(site.link)
    go(page, "Backstory")
    press(page, "a.md")
    press(page, "Edit")
    page.get_by_label("a.md").fill("Route the ticket.\nBe very brief.\n")
    press(page, "Propose")
    confirm(page, "Propose")
    page.get_by_role("link", name="Open the proposal").first.click()
    press(page, "Approve")
    confirm(page, "Approve")
    assert (tmp_path / "a.md").read_bytes() == b"Route the ticket.\r\nBe very brief.\r\n"


def test_a_named_prompt_keeps_what_is_typed_while_its_proposal_is_on_the_way(make_site, page):
    site, held = make_site(), []
    desk.adopt(site.agent, backstory="Be calm.", name="tone")
    page.goto(site.link)
    page.route("**/api/proposals", lambda route: held.append(route))
    go(page, "Backstory")
    press(page, "tone")
    press(page, "Edit")
    text = page.get_by_label("tone")
    text.fill("Be brisk.")
    press(page, "Propose")
    with page.expect_request("**/api/proposals"):
        press(page, "Propose")
    press(page, "Close")
    text.fill("Be brisk, and kind.")
    held[0].continue_()
    expect(page.get_by_text("You have edited the draft since")).to_be_visible()

    desk.wait_for(site.agent.proposals.approve(site.agent.proposals.list()[-1].id))
    expect(page.get_by_role("alert")).to_contain_text("+Be brisk.")
    expect(text).to_have_value("Be brisk, and kind.")
    version = site.agent.versions.get()
    assert (version.named_prompt("tone"), version.prompt) == ("Be brisk.", desk.UNTAUGHT)
