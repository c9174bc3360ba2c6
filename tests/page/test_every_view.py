"""What holds on every screen."""

import re

from playwright.sync_api import expect

from agent_self_improvement.testing import call
from tests.helpers import desk, flows
from tests.page.helpers import MARKUP, live_markup, serious_violations, visit

VIEWS = (
    "",
    "inbox",
    "inbox/labels",
    "inbox/rubric",
    "jobs",
    "chat",
    "runs",
    "canvas",
    "tasks",
    "versions",
    "backstory",
    "memory",
    "cases",
    "results",
    "audit",
    "access",
)
NOT_THE_PAGES_WORDS = re.compile(r"(?<!\S)--[a-z]|\basi (?!serve)[a-z]+|agent\.\w+\(|By labels|promotion by")


def test_every_view_keeps_text_as_text_and_passes_axe_in_both_themes(make_site, page, axe):
    said = flows.by_input({MARKUP: [call("echo", value=MARKUP), MARKUP]})
    site = make_site(
        lambda request: said(request) if request.messages[-1].text == MARKUP else desk.answer(request),
        tools=["office:echo"],
    )
    agent, serious = site.agent, []
    page.goto(site.link)

    def look_at(views, theme):
        page.emulate_media(color_scheme=theme)
        for view in views:
            visit(page, view)
            serious.extend(serious_violations(page))
            serious.extend(NOT_THE_PAGES_WORDS.findall(page.get_by_role("main").inner_text()))
            expect(live_markup(page)).to_have_count(0)

    for theme in ("light", "dark"):
        look_at(VIEWS, theme)
    run = agent.run(MARKUP, user=MARKUP)
    agent.feedback(run.id, rating=0, comment=MARKUP)
    agent.cases.add([{**case, "input": case["input"] + MARKUP} for case in desk.cases(40)])
    agent.memory.add(MARKUP, MARKUP)
    agent.plans.add_task(MARKUP, epic_id=agent.plans.add_epic(MARKUP).id)
    agent.tokens.create("shop")
    proposal = desk.approve(agent, agent.propose(backstory=desk.ALL_KNOWING + MARKUP, rationale=MARKUP, review=True))
    for theme in ("light", "dark"):
        look_at([*VIEWS, f"runs/{run.id}", f"inbox/{proposal.proposal_id}"], theme)
    expect(page.get_by_role("heading", name=MARKUP)).to_be_visible()
    assert serious == []
