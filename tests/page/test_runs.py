"""Runs."""

from playwright.sync_api import expect

from tests.helpers.hosted import reply


def test_a_cut_reply_says_so(make_site, page):
    site = make_site([reply("Your refund is 12", "length")])
    run = site.agent.run("Hello")
    page.goto(site.link)
    page.get_by_role("link", name="Runs", exact=True).click()
    expect(page.get_by_text("cut short")).to_be_visible()
    page.get_by_role("link", name="Hello").click()
    expect(page.get_by_text(run.id)).to_contain_text("cut short")
