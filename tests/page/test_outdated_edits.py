"""An edit does not overwrite what someone else saved meanwhile, whether or not the page has heard of it yet."""

from functools import partial

import pytest
from playwright.sync_api import expect

from tests.helpers import desk
from tests.page.helpers import go, open_case, press, visit

pytestmark = pytest.mark.parametrize("has_heard", [False, True])


def overtake(page, button, change):
    """Makes the change after the click, and before its request arrives."""

    def hold(route):
        if route.request.method != "GET" and changes:
            changes.pop()()
        route.continue_()

    changes = [change]
    page.route("**/api/{rubric,cases}/*", hold)
    press(page, button)


def save_over(page, theirs, button):
    expect(page.get_by_role("status").filter(has_text="has changed since you began")).to_contain_text(theirs)
    expect(page.get_by_role("button", name=button, exact=True)).to_be_disabled()
    press(page, "I have taken it into account")
    press(page, button)


def test_a_rubric(make_site, page, has_heard):
    site = make_site()
    (file := site.agent.folder / "rubric.md").write_text("<!-- Draft -->\nThe first draft.")
    page.goto(site.link)
    visit(page, "inbox/rubric")
    page.get_by_label("What makes an answer good").fill("My words.")
    change = partial(file.write_text, "<!-- Draft -->\nA teammate's words.")
    if has_heard:
        change()
        page.reload()
    else:
        overtake(page, "Confirm", change)

    save_over(page, "A teammate's words.", "Confirm")

    expect(page.get_by_text("in use", exact=True)).to_be_visible()
    assert file.read_text() == "My words.\n"


def test_a_case(make_site, page, has_heard):
    site = make_site()
    site.agent.cases.add(desk.cases(4))
    case = site.agent.cases.list()[0]
    page.goto(site.link)
    go(page, "Cases")
    open_case(page, case.input)
    page.get_by_label("Expected answer").fill("my_team")
    change = partial(site.agent.cases.edit, case.id, expected="their_team")
    if has_heard:
        change()
        page.reload()
        open_case(page, case.input)
    else:
        overtake(page, "Save", change)

    save_over(page, "their_team", "Save")

    expect(page.get_by_role("status").filter(has_text="Saved")).to_be_visible()
    assert site.agent.cases.find([case.id])[case.id].expected == "my_team"
