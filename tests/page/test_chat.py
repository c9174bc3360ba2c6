"""Chat."""

from playwright.sync_api import expect

from tests.helpers import desk
from tests.page.helpers import chat, confirm, press


def test_a_correction_leaves_its_chat_only_when_it_is_shared(make_site, page):
    site = make_site()
    page.goto(site.link)
    expect(chat(page, "A letter about legal")).to_have_text(desk.WRONG)
    for is_shared, said in ((False, "for this user"), (True, "for similar inputs.")):
        press(page, "Correct")
        page.get_by_label("Share my words").set_checked(is_shared)
        confirm(page, "Remember it", **{"What it should know": "A letter about legal goes to legal_team."})
        expect(page.get_by_text(said)).to_be_visible()
        assert (site.agent.run("A letter about legal", user="bob").output == "legal_team") == is_shared
