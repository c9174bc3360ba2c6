"""Labels, blind picks and the rubric."""

from playwright.sync_api import expect

from tests.helpers import disputes, garden
from tests.page.helpers import confirm, go, press, serious_violations, visit

PAIRS, FEEDBACK = "**/pairs", "**/feedback"


def test_a_held_key_makes_one_pick_which_can_be_undone_and_a_failed_pair_is_asked_for_again(make_site, page, axe):
    site = make_site(disputes.script, disputes.OLD)
    disputes.logged(site.agent, disputes.inputs(fix=40))
    proposal_id = site.agent.propose(backstory=disputes.NEW).proposal_id

    def picks():
        made = (pick for pick in site.agent.proposals.get(proposal_id).picks if pick.by == "person")
        return [(pick.baseline, pick.candidate) for pick in made if not pick.is_waiting]

    page.goto(site.link)
    page.route(PAIRS, lambda route: route.abort(), times=1)
    visit(page, f"inbox/{proposal_id}/picks")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    press(page, "Try again")
    expect(page.get_by_text("Pick 1.")).to_be_visible()
    asked = page.locator(".bubble").inner_text()
    assert serious_violations(page) == []

    page.keyboard.down("x")
    expect(page.get_by_text("Pick 2.")).to_be_visible()
    for _ in range(3):
        page.keyboard.down("x")  # It has not come up, so these are repeats.
    page.keyboard.up("x")
    page.keyboard.press("u")
    expect(page.get_by_text("Pick 1.")).to_be_visible()
    assert (page.locator(".bubble").inner_text(), picks()) == (asked, [])
    expect(page.get_by_role("button", name="Undo the last pick")).to_have_count(0)

    for number, key in enumerate("x0", 2):
        page.keyboard.press(key)
        expect(page.get_by_text(f"Pick {number}.")).to_be_visible()
    assert picks() == [(0, 0), (0.5, 0.5)]

    site.agent.proposals.reject(proposal_id)
    page.reload()
    expect(page).to_have_url(f"{site.url}/inbox/{proposal_id}")


def test_a_follow_up_is_labelled_with_its_conversation_and_typed_text_outlasts_a_failure(make_site, page, axe):
    site = make_site(lambda request: f"Reply {len(request.messages)}")
    first = site.agent.run("My fern is ill", session="talk")
    site.agent.feedback(first.id, expected=first.output)
    second = site.agent.run("And the other one?", session="talk")
    page.goto(site.link)
    visit(page, "inbox/labels")
    expect(page.locator(".earlier dd")).to_have_text(["My fern is ill", first.output])
    page.keyboard.press("n")
    page.get_by_label("The right answer").fill("Water it")
    page.route(FEEDBACK, lambda route: route.abort(), times=1)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_be_visible()
    assert serious_violations(page) == []
    page.reload()
    expect(page.get_by_label("The right answer")).to_have_value("Water it")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No run needs a label")).to_be_visible()
    assert [each.expected for each in site.agent.runs.feedback_on(second.id)] == ["Water it"]


def test_a_drafted_rubric_counts_in_the_inbox_and_is_edited_and_confirmed_there(make_site, page):
    site = make_site(garden.script(), garden.PLAIN)
    garden.traffic(site.agent, 12)
    page.goto(site.link)
    press(page, "Improve")
    confirm(page, "Start")
    count = page.get_by_role("navigation", name="Views").get_by_role("link", name="Inbox").locator(".count")
    expect(count).to_have_text("1")
    expect(page.get_by_role("region", name="Improve")).to_contain_text("choose “Confirm the rubric” in the Inbox")
    go(page, "Inbox")
    text = page.get_by_label("What makes an answer good")
    expect(text).not_to_contain_text("asi rubric")
    text.fill(garden.RUBRIC)
    press(page, "Discard")
    expect(page.get_by_role("button", name="Discard it for good")).to_be_visible()
    press(page, "Confirm")
    expect(count).to_have_count(0)
    assert (site.agent.folder / "rubric.md").read_text() == garden.RUBRIC
