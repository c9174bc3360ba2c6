"""A proposal's screen shows its present state, and what can be done about it."""

import re

from playwright.sync_api import expect

from agent_self_improvement import Agent
from tests.helpers import desk
from tests.helpers.servers import HttpError
from tests.page.helpers import confirm, go, press, serious_violations, visit

REFUSAL = HttpError(400, {"error": {"message": "Unknown parameter."}})


def test_an_outage_is_a_failure_with_a_way_on_and_a_rollback_shows(make_site, page):
    is_down = [True]

    def answer(request):
        return REFUSAL if is_down else desk.answer(request)

    site = make_site(answer)
    site.agent.cases.add(desk.cases(40))
    page.goto(site.link)
    go(page, "Cases")
    press(page, "Score them")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("No case could be scored.*400"))

    go(page, "Backstory")
    press(page, "Edit")
    page.get_by_label("Backstory").fill(desk.ALL_KNOWING)
    press(page, "Propose")
    page.get_by_label("Let me review it first").check()
    confirm(page, "Propose")
    expect(page.get_by_role("main").get_by_text("could not be scored").first).to_be_visible()
    expect(page.get_by_label("Backstory")).to_have_value(desk.ALL_KNOWING)

    visit(page, f"inbox/{site.agent.proposals.list()[0].id}")
    is_down.clear()
    press(page, "Test it")
    expect(page.get_by_text("0% → 100%")).to_be_visible()
    assert not re.search(r"\basi \w|--\w", page.get_by_role("main").inner_text())
    press(page, "Approve")
    confirm(page, "Approve")
    press(page, "Roll back")
    confirm(page, "Make it active", Reason="Too wordy")
    expect(page.get_by_text(re.compile("This change was undone.*Too wordy"))).to_be_visible()
    expect(page.get_by_text("Became version")).to_have_count(0)
    expect(page.get_by_role("navigation", name="Inbox")).to_contain_text("rolled back")


def test_conversations_show_side_by_side_from_where_they_part(make_site, page, axe):
    site = make_site(lambda request: desk.answer(request) if "about" in request.messages[-1].text else "Go on.")
    turns = ["I have a question", "It is a hard one", "It is about sales"]
    site.agent.cases.add([{"input": f"Hi {n}", "follow_ups": turns, "expected": "sales_team"} for n in range(6)])
    proposal = site.agent.propose(backstory=desk.knowing("sales"), review=True).proposal_id
    page.goto(site.link)
    visit(page, f"inbox/{proposal}")
    page.get_by_role("button", name=re.compile("^Hi")).first.click()
    both = page.get_by_role("region", name="Both conversations")
    expect(both).to_contain_text("They part at turn 4.")
    expect(both.locator(".parting .said.warn .text")).to_have_text([desk.WRONG, "sales_team"])
    expect(both.get_by_text("I have a question")).to_have_count(0)
    press(page, "Show 2 earlier turns")
    expect(both.get_by_text("I have a question")).to_be_visible()
    assert serious_violations(page) == []


def test_a_search_shows_each_edits_effect_and_the_estimate(make_site, page, model):
    site = make_site(evidence={"estimate_cases": 20})
    agent = Agent.open(site.agent.folder, clients={"openai-compatible:scripted": model})
    agent.cases.add(desk.cases(100))
    proposal = agent.improve(review=True).proposal
    page.goto(site.link)
    visit(page, f"inbox/{proposal.id}")
    (edit,) = proposal.account.edits
    expect(page.get_by_role("list", name="Edits")).to_contain_text(f"{edit.reason}fixes {edit.fixed}breaks 0")
    expect(page.get_by_text("Estimate: +100 on 20 held-out cases")).to_be_visible()
