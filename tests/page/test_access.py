"""Tokens, and what was done with them."""

from playwright.sync_api import expect

from tests.page.helpers import confirm, go, press, visit


def test_a_token_has_its_runs_and_last_use_a_teammate_a_name_and_a_revoked_secret_goes(make_site, page):
    site = make_site()
    site.agent.run("Not the shop's")
    page.goto(f"{site.url}/#token={site.agent.tokens.create('dana', 'operator')}")
    go(page, "Access")
    press(page, "Make a token")
    confirm(page, "Make it", Name="shop")
    row, secret = page.get_by_role("row", name="shop"), page.get_by_role("status").locator("code")
    expect(row).to_contain_text("never")
    headers = {"Authorization": f"Bearer {secret.inner_text()}"}
    run = page.request.post(f"{site.url}/api/runs", data={"input": "From the shop"}, headers=headers).json()
    expect(row).not_to_contain_text("never")
    row.get_by_role("button", name="Revoke").click()
    runs = row.get_by_role("link", name="Its runs", include_hidden=True).get_attribute("href")
    confirm(page, "Revoke")
    expect(secret).to_have_count(0)

    visit(page, runs[1:])
    expect(page.locator("tbody td.sender")).to_have_text(["anonymousvia shop"])
    visit(page, f"runs/{run['id']}")
    press(page, "Correct")
    confirm(page, "Remember it", **{"What it should know": "Be kind."})
    expect(page.get_by_role("list", name="Feedback")).to_contain_text("dana corrected it")
