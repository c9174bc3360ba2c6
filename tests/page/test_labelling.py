"""Labels and blind picks."""

from playwright.sync_api import expect

from tests.helpers import flows, garden
from tests.page.helpers import go


def test_labels_and_blind_picks_work_from_the_keyboard(make_site, page):
    site = make_site(garden.script(), garden.PLAIN)
    (site.agent.folder / "rubric.md").write_text(garden.RUBRIC)
    runs = garden.traffic(site.agent, 24, rated_every=None)
    proposal_id = site.agent.propose(backstory=garden.HELPFUL).proposal_id
    page.goto(site.link)
    go(page, "Inbox")
    page.get_by_role("link", name="Compare answers blind").click()
    expect(page.get_by_role("heading", name="Which answer is better?")).to_be_visible()
    page.keyboard.press("1" if garden.STEP in page.locator(".pair pre").first.inner_text() else "2")
    assert flows.until(lambda: [pick for pick in site.agent.proposals.get(proposal_id).picks if pick.difference == 1])
    page.keyboard.press("j")
    expect(page.get_by_text("1 of 10")).to_be_visible()
    page.keyboard.press("y")
    expect(page.get_by_text("2 of 10")).to_be_visible()
    assert [each.rating for run in runs for each in site.agent.runs.feedback_on(run.id)] == [1]
