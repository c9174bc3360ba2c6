"""Runs, and the view of a trajectory."""

import json

from playwright.sync_api import expect

from agent_self_improvement.testing import call
from tests.helpers import flows
from tests.helpers.hosted import reply
from tests.helpers.pictures import picture
from tests.page.helpers import MARKUP, go, live_markup, press, serious_violations, visit


def test_a_cut_reply_says_so(make_site, page):
    site = make_site([reply("Your refund is 12", "length")])
    run = site.agent.run("Hello")
    page.goto(site.link)
    go(page, "Runs")
    expect(page.get_by_text("cut short")).to_be_visible()
    page.get_by_role("link", name="Hello").click()
    expect(page.get_by_text(run.id)).to_contain_text("cut short")


def test_a_later_turn_shows_what_was_sent_its_sources_and_its_conversation(make_site, page, axe):
    sent = []
    script = flows.by_input({"One": ["*Uno*"], "Two": ["Dos"], "Parcel days?": [call("lost"), "Three."]})
    site = make_site(lambda it: sent.append(it) or script(it), "🙂 Work for **{{ shop }}**.\n", tools=["office:echo"])
    site.agent.memory.add("parcel days", "Three days.")
    chat = {"user": "ann", "session": "s", "variables": {"shop": "Acme"}}
    first, _, third = (site.agent.run(text, **chat) for text in ("One", "Two", "Parcel days?"))
    page.goto(site.link)
    visit(page, f"runs/{third.id}")
    panel = page.get_by_role("tabpanel")
    expect(panel.locator(".faulty")).to_contain_text(third.trajectory.tool_uses[0].result)

    page.get_by_role("tab", name="Whole run").focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    sources = ["The backstory", "From memory", *["An earlier turn"] * 4, "This run's input"]
    expect(panel.locator(".source")).to_have_text(sources)
    shown = ["".join(box.locator(".text").all_text_contents()) for box in panel.locator(".message").all()[:-1]]
    assert shown == [message.text for message in sent[2].messages]
    assert serious_violations(page) == []

    page.locator(".turns").get_by_role("link", name="One").click()
    expect(page.get_by_text(first.id)).to_be_visible()
    page.get_by_role("link", name="All 3 turns").click()
    expect(page.locator("tbody tr")).to_have_count(3)


def test_text_is_formatted_and_loads_and_runs_nothing(make_site, page):
    result = json.dumps({"order": 12345678901234567891, "deep": {"er": {"est": "hidden"}}})
    answer = f"**Bold** [safe](https://example.invalid/a) [bad](javascript:alert(1)) [ours](/access) {MARKUP}"
    lines = [call("echo", value=result), call("echo", value="> " * 5000), answer + "\n\nMore." * 400 + " The end."]
    site = make_site(lines, tools=["office:echo"])
    run = site.agent.run("Look", images=[picture("red"), "https://example.invalid/c.png"])
    page.goto(site.link)
    visit(page, f"runs/{run.id}")
    panel = page.get_by_role("tabpanel")
    expect(panel.get_by_role("img")).to_have_js_property("naturalWidth", 8)
    expect(live_markup(page)).to_have_count(1)
    expect(panel.locator("strong")).to_have_text("Bold")
    assert {link.get_attribute("href")[:4] for link in panel.get_by_role("link").all()} == {"http"}

    expect(panel.get_by_text("12345678901234567891", exact=True)).to_be_visible()
    expect(panel.get_by_text('"hidden"', exact=True)).to_have_count(0)
    panel.locator("summary", has_text="er:").click()
    expect(panel.get_by_text('"hidden"', exact=True)).to_be_visible()

    expect(panel).not_to_contain_text("The end.")
    for _ in range(2):
        panel.get_by_role("button", name="Show all").last.click()
    expect(panel).to_contain_text("The end.")
    press(page, "Show as written")
    expect(panel).to_contain_text(answer)


def test_a_user_is_found_by_part_of_a_name_and_one_rating_counts_everywhere(make_site, page):
    site = make_site()
    run = site.agent.run("Hello", user="alice@example.com")
    site.agent.run("Other", user="bob")
    site.agent.feedback(run.id, rating=1, user=run.user)
    site.agent.feedback(run.id, rating=0, user="bob")
    page.goto(site.link)
    go(page, "Runs")
    page.get_by_label("Search").fill("alice")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator("tbody tr")).to_contain_text("alice@example.comcompleted good")
    page.get_by_role("link", name="Hello").click()
    expect(page.get_by_role("button", pressed=True)).to_have_text("Good")
    expect(page.get_by_role("list", name="Feedback").get_by_role("listitem")).to_contain_text(
        ["alice@example.com rated it good counts", "bob rated it bad not counted"]
    )
