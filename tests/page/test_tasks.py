"""Tasks and epics."""

from playwright.sync_api import expect

from agent_self_improvement.testing import call
from tests.helpers import flows
from tests.page.helpers import confirm, finish_double_click, go, press, serious_violations


def test_an_end_users_task_is_found_with_its_true_state_and_the_actions_that_fit(make_site, page, axe):
    scripts = {"Ask": [call("interview")]}
    site = make_site(flows.by_input(scripts), tools=["spawn_and_await", "office:interview"])
    plans = site.agent.plans
    task = plans.add_task("Find out", user="ann")
    plans.update(plans.add_epic("Dropped").id, mark="cancelled")
    scripts["Go"] = [flows.spawn({"input": "Ask", "task_id": task.id, "tools": ["interview"]})]
    run = site.agent.run("Go", user="ann")
    page.goto(site.link)
    go(page, "Tasks")
    expect(page.get_by_text("Dropped")).to_be_visible()
    press(page, "Add a task")
    expect(page.get_by_role("dialog").get_by_role("option")).to_have_text(["None"])
    page.get_by_label("Title").fill("Half typed")
    page.keyboard.press("Escape")
    press(page, "Add a task")
    confirm(page, "Add")
    expect(page.get_by_role("row", name="Half typed")).to_be_visible()
    sent = []
    page.on("request", lambda request: request.method == "PATCH" and sent.append(request.post_data_json["mark"]))
    own = page.get_by_role("row", name="Half typed")
    own.get_by_role("button", name="Mark done").click()
    finish_double_click(own.get_by_role("button", name="Reopen"))

    press(page, "ann 1")
    row = page.get_by_role("row", name="Find out")
    expect(row.locator(".badge")).to_have_text("waiting")
    assert serious_violations(page) == []
    press(page, "Mark done")
    expect(page.get_by_role("dialog")).to_contain_text("Its run is cancelled")
    confirm(page, "Mark it done")
    expect(row.get_by_role("button")).to_have_text(["Reopen"])
    assert [child.status for child in site.agent.runs.children(run)] == ["cancelled"]
    assert sent == ["done", "done"]
