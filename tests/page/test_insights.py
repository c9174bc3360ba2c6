"""From a log to a proven fix, with no terminal."""

import json

from playwright.sync_api import expect

from tests.helpers import parcels
from tests.page.helpers import MARKUP, confirm, go, live_markup, press, serious_violations


def choose_log(page, rows):
    press(page, "Import a log")
    content = "".join(json.dumps(row) + "\n" for row in rows).encode()
    page.get_by_label("File").set_input_files({"name": "week.jsonl", "mimeType": "text/plain", "buffer": content})


def test_an_imported_log_leads_to_a_proven_active_fix_whose_rate_is_watched(make_site, page, database):
    site = make_site(parcels.all_in_one, parcels.PROMPT, database=database, proposers=["reflection"])
    page.goto(site.link)
    expect(page.get_by_role("heading", name="Begin with")).to_be_visible()
    choose_log(page, parcels.rows(120))
    confirm(page, "Import")
    expect(page.get_by_text("Added 120 runs")).to_be_visible()
    press(page, "Look for faults")
    confirm(page, "Look", **{"Limit on model calls": "100"})
    insights = page.get_by_role("list", name="Insights")
    expect(insights.get_by_role("link")).to_have_text([parcels.DEFLECTS, parcels.SHOUTS])
    insights.get_by_role("button", name="Fix this").first.click()
    confirm(page, "Start")

    page.get_by_role("link", name="Make the picks").wait_for()
    page.locator(".candidates summary").first.click()
    expect(page.locator(".candidates ins").first).to_contain_text(parcels.RULE)
    page.get_by_role("link", name="Make the picks").click()
    end = page.get_by_role("button", name="See the verdict")
    for number in range(1, 30):
        expect(page.get_by_text(f"Pick {number}.").or_(end)).to_be_visible()
        if end.is_visible():
            break
        page.keyboard.press("2" if "hotline" in page.get_by_label("The first answer").inner_text() else "1")
    assert site.agent.status.version == 1
    end.click()
    page.get_by_role("link", name="Open the proposal").click()
    press(page, "Approve")  # End users' words shaped it, so a person reads it first.
    confirm(page, "Approve")
    expect(page.get_by_role("navigation", name="Views")).to_contain_text("Version 2")
    assert (site.agent.status.proven, site.agent.run("Parcel 1 is late").output) == (True, "It is on its way.")

    go(page, "Overview")
    expect(insights).to_contain_text("fix live since version 2")
    choose_log(page, parcels.rows(20, start=200, fixed=True))
    confirm(page, "Import")
    insights.get_by_role("link", name=parcels.DEFLECTS).click()
    expect(page.get_by_text("None checked yet")).to_be_visible()
    press(page, "Count again")
    confirm(page, "Look")
    expect(page.locator(".figures dd").last).to_contain_text("0% 0 of 21 conversations")
    expect(page.locator(".figures dd").first).to_contain_text("of 120 conversations")


def test_a_refused_log_is_explained_in_its_form_and_an_insight_is_dismissed_and_restored(make_site, page, axe):
    site = make_site()
    page.goto(site.link)
    choose_log(page, [{"input": f"{n} {MARKUP}", "said": MARKUP, "rating": 0} for n in range(3)])
    press(page, "Import")
    expect(page.get_by_role("alert")).to_contain_text("“output=NAME” in the columns field")
    assert (serious_violations(page), "upload" in page.get_by_role("alert").inner_text()) == ([], False)
    page.get_by_text("Say how to read it").click()
    confirm(page, "Import", Columns="output=said")
    press(page, "Look for faults")
    confirm(page, "Look", **{"Limit on model calls": "0"})
    insights = page.get_by_role("list", name="Insights")
    expect(insights).to_contain_text("100%: 3 of 3 conversations")
    assert serious_violations(page) == []

    press(page, "Dismiss")
    confirm(page, "Dismiss")
    press(page, "Show 1 more")
    assert site.agent.insights.list() == []
    press(page, "Restore")
    insights.get_by_role("link").click()
    expect(page.get_by_role("row")).to_have_count(4)
    expect(page.get_by_role("button", name="Fix this")).to_be_visible()
    assert (serious_violations(page), live_markup(page).count()) == ([], 0)
