"""A whole workflow, edited as a draft."""

from playwright.sync_api import expect

from tests.helpers import desk, flows
from tests.helpers.flows import flow, use
from tests.page.helpers import MARKUP, confirm, go, live_markup, press, serious_violations, visit

SECRET = "AKIA" + "IOSFODNN7REALKEY"


def box(page, name):
    return page.locator(f'[data-step="{name}"]')


def panel(page, name):
    return page.get_by_role("region", name=f"The step {name}", exact=True)


def add(page, kind, name):
    """In the open palette, by keyboard."""
    expect(page.get_by_role("dialog").get_by_label("Search")).to_be_focused()
    page.keyboard.type(kind)
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.type(name)
    page.keyboard.press("Enter")
    expect(panel(page, name).get_by_role("heading")).to_be_focused()
    return panel(page, name)


def test_a_branch_is_built_in_forms_tried_and_proposed_once(make_site, page, axe, database):
    def reply(request):
        text = request.messages[-1].text
        return ("refund" if "money" in text else "other") if text.startswith("Sort") else "Hello!"

    site = make_site(reply, tools=["office:echo"], database=database)
    assert site.agent.run("My money").output == "Hello!"
    page.goto(site.link)
    go(page, "Canvas")
    page.get_by_role("link", name="Edit the workflow").click()
    box(page, "agent").press("Enter")
    expect(panel(page, "agent")).to_be_visible()
    page.keyboard.press("b")
    sort = add(page, "model", "sort")
    expect(box(page, "sort")).to_have_attribute("data-state", "to fix")
    expect(sort.get_by_label("Prompt")).to_have_attribute("aria-invalid", "true")
    expect(page.get_by_role("button", name="Propose", exact=True)).to_be_disabled()
    page.keyboard.press("a")
    pick = add(page, "switch", "pick")
    pick.get_by_role("button", name="Add to cases").press("Enter")
    page.keyboard.type("refund")
    pick.get_by_label("Cases 1", exact=True).select_option(label="A new step…")
    assert serious_violations(page) == []
    add(page, "echo", "pay").get_by_label("Value (required)").fill("Paid: {{ steps.sort }}")
    box(page, "sort").click()
    sort.get_by_label("Prompt").fill(f"Sort {{{{ input }}}} {MARKUP} {SECRET}")
    press(page, "Rename")
    confirm(page, "Rename", **{"New name": "kind"})
    page.get_by_label("Why").fill("Refunds are paid at once.")
    press(page, "Propose")
    expect(page.get_by_role("alert")).to_contain_text("secret")

    page.reload()
    expect(panel(page, "kind").get_by_label("Prompt")).to_have_value(f"Sort {{{{ input }}}} {MARKUP} {SECRET}")
    assert (serious_violations(page), live_markup(page).count()) == ([], 0)
    panel(page, "kind").get_by_label("Prompt").fill("Sort {{ input }}")
    expect(page.get_by_role("button", name="Propose", exact=True)).to_be_enabled()
    page.get_by_label("Input to try").fill("My money, please")
    press(page, "Try it")
    expect(page.get_by_role("region", name="Your draft")).to_contain_text("Paid: refund")
    press(page, "Propose")
    page.get_by_role("main").get_by_role("link", name="Open the proposal").click()
    press(page, "Approve")
    confirm(page, "Approve")
    assert [(it.status, it.rationale) for it in site.agent.proposals.list()] == [
        ("approved", "Refunds are paid at once.")
    ]
    assert [site.agent.run(text).output for text in ("My money", "Hi")] == ["Paid: refund", "Hello!"]
    go(page, "Canvas")
    page.get_by_role("link", name="Edit the workflow").click()
    expect(page.get_by_text("This is the workflow of version 2")).to_be_visible()


def test_a_draft_is_rewired_undone_and_carried_over_other_versions(make_site, page):
    a, b, c = (use("send", name) for name in "abc")
    site = make_site(workflow=flow(a, b, c), tools=flows.OFFICE_TOOLS)
    page.goto(site.link)
    visit(page, "canvas?edit=main")
    expect(page.locator(".react-flow__edge")).to_have_count(3)  # The dots work once the arrows are drawn.
    page.locator('[data-nodeid="draft/a"][data-handlepos="bottom"]').drag_to(
        box(page, "c"), target_position={"x": 95, "y": 9}
    )
    expect(panel(page, "a").get_by_label("Next")).to_have_value("c")
    expect(box(page, "b")).to_have_attribute("data-state", "to fix")
    box(page, "b").click()
    page.keyboard.press("x")
    expect(page.get_by_text("Removes b.")).to_be_visible()
    page.keyboard.press("z")
    expect(box(page, "b")).to_have_attribute("data-state", "to fix")
    page.keyboard.press("z")
    expect(page.get_by_text("This is the workflow of version 2")).to_be_visible()

    box(page, "a").click()
    panel(page, "a").get_by_label("What").fill("mine")
    desk.adopt(site.agent, workflow=flow(use("store", "a"), b, c))
    expect(page.get_by_role("alert")).to_contain_text("version 3 has also changed: a")
    press(page, "Keep my draft")
    press(page, "Propose")
    page.get_by_role("main").get_by_role("link", name="Open the proposal").click()
    desk.adopt(site.agent, workflow=flow(use("store", "a"), b, use("store", "c")))
    press(page, "Test it on version 4")
    assert flows.until(
        lambda: [
            it
            for it in site.agent.proposals.list()
            if it.status == "review" and it.base == site.agent.versions.get().id
        ]
    )
    page.reload()
    press(page, "Approve")
    confirm(page, "Approve")
    site.agent.run("Go")
    assert flows.trace(site.agent) == ["sent mine", "sent b", "stored c"]


def test_the_arrows_stay_drawn_through_an_update(make_site, page):
    site = make_site(workflow=flow(use("send", "a"), use("send", "b")), tools=flows.OFFICE_TOOLS)
    page.goto(site.link)
    visit(page, "canvas?edit=main")
    expect(arrows := page.locator(".react-flow__edge")).to_have_count(2)
    drawn = arrows.first.element_handle()

    box(page, "b").click()

    expect(panel(page, "b")).to_be_visible()
    assert drawn.evaluate("arrow => arrow.isConnected")
