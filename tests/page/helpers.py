"""What a user does on every screen, and the checks that every screen must pass."""

import re
from pathlib import Path

from playwright.sync_api import expect

ROOT = Path(__file__).parents[2]
AXE = ROOT / "frontend/node_modules/axe-core/axe.min.js"
MARKUP = "<img src=http://example.invalid/a onerror=alert(1)> ![a](http://example.invalid/b) <script>alert(2)</script>"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def finish_double_click(target):
    """The second half of a slow double click, on what the first half brought up."""
    expect(target).to_be_enabled()
    target.hover()
    target.page.mouse.down(click_count=2)
    target.page.mouse.up(click_count=2)


def confirm(page, name, **fields):
    dialog = page.get_by_role("dialog")
    for label, text in fields.items():
        dialog.get_by_label(label).fill(text)
    dialog.get_by_role("button", name=name, exact=True).click()
    expect(dialog).to_be_hidden()


def go(page, view):
    page.get_by_role("navigation", name="Views").get_by_role("link", name=view).click()


def open_case(page, text):
    page.get_by_role("button", name=re.compile(text)).first.press("Enter")


def chat(page, text):
    go(page, "Chat")
    page.get_by_role("link", name="New chat").click()
    expect(page.get_by_text("Try the agent")).to_be_visible()
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Details")).to_be_visible()
    return page.get_by_role("log").locator(".card .text")


def visit(page, path):
    """Follows a link within the page, which is quicker than loading it."""
    page.evaluate("path => history.pushState(null, '', path)", f"/{path}")
    expect(page.get_by_role("heading", level=1)).to_be_visible()
    expect(page.locator(".loading")).to_have_count(0)


def serious_violations(page):
    """What axe finds on the screen as it stands. The test needs the `axe` fixture."""
    found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    return [(page.url, it["id"], it["nodes"][0]["html"]) for it in found if it["impact"] in ("serious", "critical")]


def live_markup(page):
    """The elements that MARKUP would have made, had it been taken for markup."""
    return page.locator(":is(main, dialog) :is(img, script, iframe)")
