"""Jobs: one place, which shows how each stands today."""

import threading

from playwright.sync_api import expect

from tests.helpers import desk, flows
from tests.helpers.servers import HttpError
from tests.page.helpers import confirm, go, press, serious_violations, visit

COVERING = """[...document.querySelectorAll('body *')].filter(each => getComputedStyle(each).position === 'fixed')
    .map(each => each.outerHTML)"""


def test_a_search_is_followed_live_and_its_job_then_says_how_things_stand_today(make_site, page, axe):
    may_go_on, heldout = threading.Event(), set()

    def script(request):
        if '"edits"' in request.messages[0].text:
            return desk.editing(desk.knowing(*desk.TOPICS))
        if request.messages[-1].text in heldout:
            may_go_on.wait(600)
        return desk.answer(request)

    site = make_site(script, proposers=["reflection"])
    site.agent.cases.add(desk.cases(40))
    heldout.update(desk.inputs(site.agent, "heldout"))
    page.goto(site.link)
    press(page, "Improve")
    page.get_by_label("Only say what it would cost").check()
    confirm(page, "Start")
    expect(page.get_by_role("region", name="Estimate a search").locator(".badge")).to_have_text("estimate")

    go(page, "Jobs")
    press(page, "Improve")
    page.get_by_label("Let me review it first").check()
    confirm(page, "Start")
    job, state = (job := page.get_by_role("region", name="Improve")), job.locator(".badge")
    best = page.locator(".candidates details", has_text="in the finalist").first
    expect(best).to_contain_text("from the starting point")
    expect(best.locator(".score")).to_have_text("100%")
    best.locator("summary").press("Enter")
    expect(best.locator("ins").first).to_be_visible()
    expect(state).to_have_text("running")
    expect(job).not_to_contain_text("· 0 calls")
    assert serious_violations(page) == []

    may_go_on.set()
    expect(state).to_have_text("waits for you")
    desk.approve(site.agent, site.agent.picks.standing(site.agent.status.waiting[0]))
    expect(state).to_have_text("proven and live")
    expect(job).to_contain_text("version 2, which is active")
    expect(job).to_contain_text("+100 points")
    site.agent.rollback()
    site.stop()
    site.start()
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{site.url}/jobs")
    expect(page.locator(".job .badge")).to_have_text(["rolled back", "estimate"])
    assert (page.evaluate(COVERING), serious_violations(page)) == ([], [])


def test_an_automatic_cycle_is_listed_and_a_failure_gives_its_cause(make_site, page):
    site = make_site(
        lambda request: HttpError(400, {"error": {"message": "The model is on holiday."}}), cycles={"enabled": True}
    )
    site.agent.cases.add(desk.cases(60))
    flows.until(lambda: [cycle for cycle in site.agent.cycles.list() if cycle.ended_at])
    page.goto(site.link)
    visit(page, "jobs")
    press(page, "Improve")
    confirm(page, "Start")
    go(page, "Jobs")
    expect(page.locator(".job h2")).to_have_text(["Improve", "A cycle"])
    expect(page.locator(".job .badge")).to_have_text(["failed", "failed"])
    expect(page.locator(".job .notice")).to_contain_text(["on holiday", "on holiday"])
