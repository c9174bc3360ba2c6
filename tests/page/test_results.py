"""From a score to the wrong cases, and changes to the cases themselves."""

import re

from playwright.sync_api import expect

from tests.helpers import desk
from tests.page.helpers import MARKUP, confirm, go, live_markup, open_case, press, serious_violations, visit

LONG = "A long letter about billing. " + "It goes on. " * 90 + MARKUP + " The end."
LABEL = "card_payment_wrong_exchange_rate"
IS_READABLE = """cell => {
    const text = [...cell.querySelectorAll('.text')][0], range = document.createRange();
    range.selectNodeContents(text);
    const lines = range.getClientRects();
    return lines.length === 1 && lines[0].right <= Math.min(innerWidth, cell.getBoundingClientRect().right);
}"""


def test_scoring_leads_to_the_wrong_cases_which_are_corrected_in_place(make_site, page, axe, database):
    site = make_site(backstory=desk.knowing("billing"), database=database)
    site.agent.cases.add([*desk.cases(3, ["billing"]), *desk.cases(3, ["sales"], 3, tags=["new"])])
    site.agent.cases.add([{"input": LONG, "expected": "typo_team"}])
    page.goto(site.link)
    go(page, "Cases")
    press(page, "Score them")
    expect(page.get_by_text("4 wrong", exact=True)).to_be_visible()
    press(page, "Wrong 4")
    expect(page.locator("tr.case")).to_have_count(4)

    open_case(page, "A long letter")
    expect(page.locator(".case-parts").get_by_text(LONG, exact=True)).to_be_visible()
    press(page, "Trajectory")
    expect(page.locator(".opened").get_by_text("scripted").first).to_be_visible()
    expect(live_markup(page)).to_have_count(0)
    assert serious_violations(page) == []
    page.get_by_label("Expected answer").fill("billing_team")
    page.reload()
    open_case(page, "A long letter")
    press(page, "Save")
    expect(page.get_by_role("status").filter(has_text="Saved “A long letter")).to_be_focused()
    expect(page.get_by_role("button", name="Not scored 1")).to_be_visible()

    press(page, "Score the cases")
    expect(page.get_by_role("button", name="Right 4")).to_be_visible()
    page.get_by_label("Tag", exact=True).select_option("new")
    expect(page.get_by_role("button", name="All 3")).to_be_visible()


def test_a_comparison_puts_broken_and_fixed_first_and_is_readable_at_any_width(make_site, page, axe):
    site = make_site(
        lambda request: LABEL if desk.answer(request) != desk.WRONG else LABEL[::-1], desk.knowing("sales")
    )
    site.agent.cases.add([case | {"expected": LABEL} for case in desk.cases(10)])
    proposal = desk.adopt(site.agent, backstory=desk.knowing("billing", "returns")).proposal_id
    page.goto(site.link)
    go(page, "Versions")
    page.get_by_role("link", name="Compare case by case").click()
    press(page, "Score both")
    expect(page.locator("tr.case").get_by_text(re.compile("^(broken|fixed)$"))).to_have_text(
        ["broken"] * 2 + ["fixed"] * 4
    )
    assert serious_violations(page) == []
    for path in ("results?version=2&against=1", f"inbox/{proposal}"):
        visit(page, path)
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            expect(cells := page.locator("tr.case").first.locator("[data-label]")).to_have_count(3)
            assert [cell.evaluate(IS_READABLE) for cell in cells.all()] == [True] * 3, (path, width)


def test_a_change_to_the_cases_says_first_what_it_will_do(make_site, page, tmp_path):
    site, rows = make_site(), desk.cases(40)
    (agent := site.agent).cases.add(rows)
    desk.approve(agent, agent.improve(review=True))
    example, removed = agent.versions.get().examples[0], agent.cases.list("heldout")[0]
    agent.cases.remove(removed.id)
    page.goto(site.link)
    go(page, "Cases")
    open_case(page, example.input)
    page.get_by_label("Expected answer").fill("legal_team")
    expect(page.get_by_text("Saving withdraws the example")).to_be_visible()
    press(page, "Undo my edit")

    lines = [f"{row['input']},{row['expected']}" for row in rows]
    (file := tmp_path / "cases.csv").write_text("\n".join(["input,expected", *lines, f"{example.input},other_team"]))
    press(page, "Import a file")
    (dialog := page.get_by_role("dialog")).get_by_label("CSV").set_input_files(file)
    press(page, "Preview")
    expect(dialog.get_by_role("listitem")).to_have_text([removed.input, re.compile(f"{example.input}: .*other_team")])
    assert len(agent.cases.list()) == 39
    confirm(page, "Add")
    assert (len(agent.cases.list()), agent.cases.find([removed.id])) == (40, {})
    page.get_by_role("link", name="Settle the conflicting answers").click()
    expect(page.locator("tr.case").filter(has_text="expects another answer")).to_have_count(2)
