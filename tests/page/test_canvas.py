"""Runs on the canvas, their controls and their questions."""

import importlib
import re
from dataclasses import replace

from playwright.sync_api import expect

from tests.helpers import desk, flows
from tests.page.helpers import MARKUP, ROOT, confirm, go, live_markup, press, serious_violations, visit


def step(page, name, state):
    return page.locator(f'[data-step="{name}"][data-state="{state}"]')


def test_the_bootstrap_story_on_the_canvas(make_site, page, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/bootstrap")
    weather, script = importlib.import_module("weather"), importlib.import_module("script")

    def reply(request):
        *earlier, last = request.messages  # Over the wire, a result does not say which call it answers.
        answers = earlier[-1].calls[0] if last.role == "tool" else None
        return script.reply(replace(request, messages=(*earlier, last.model_copy(update={"answers": answers}))))

    address, tools = weather.serve(), ["workflow_inspect", "workflow_modify", "memory_write"]
    site = make_site(reply, f"Report the weather, from http://{address}/CITY.", tools=tools, http={"allow": [address]})
    page.goto(site.link)
    go(page, "Canvas")
    expect(page.get_by_text("No runs yet.")).to_be_visible()
    run = site.agent.runs.enqueue("How warm is it in Tromso?")
    flows.until(site.agent.questions.list)
    expect(step(page, "agent", "waiting")).to_be_visible()
    expect(step(page, "tool:workflow_inspect", "completed")).to_be_visible()
    page.get_by_role("link", name="See what it asks for").click()
    expect(step(page, "tool:http_request", "added")).to_be_visible()
    page.get_by_role("link", name="See the evidence, and decide").click()
    press(page, "Approve")
    confirm(page, "Approve")
    go(page, "Canvas")
    expect(step(page, "tool:http_request", "completed")).to_be_visible()
    expect(step(page, "end", "completed")).to_be_visible()
    assert re.fullmatch(r"It is [\d.]+ F now\.", site.agent.runs.get(run.id).output)


def test_controls_stay_with_the_run_shown_through_a_rename(make_site, page):
    workflow = flows.flow(flows.use("send", "first"), flows.use("hold", "second"), flows.use("send", "third"))
    site = make_site(workflow=workflow, tools=flows.OFFICE_TOOLS)
    agent = site.agent
    desk.adopt(agent, workflow=flows.flow(flows.use("send", "first")), name="idle")
    mine = agent.runs.enqueue("Mine")
    page.goto(site.link)
    go(page, "Canvas")
    expect(step(page, "second", "running")).to_be_visible()
    expect(page.locator('[data-step="first"]')).to_have_count(2)
    expect(step(page, "first", "completed")).to_have_count(1)
    theirs = agent.runs.enqueue("Theirs", user="ann")
    expect(page.get_by_role("link", name="ann · Theirs")).to_be_visible()
    press(page, "Pause")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    (agent.folder / "release-second").touch()
    assert flows.until(lambda: agent.runs.get(theirs.id).status == "completed")

    desk.adopt(agent, workflow=workflow.replace('"name": "first"', '"name": "renamed"'))
    press(page, "Resume")
    expect(page.get_by_role("alert")).to_contain_text("side effects could happen again: first")
    press(page, "Resume on version 3")
    expect(step(page, "end", "completed")).to_be_visible()
    assert (agent.runs.get(mine.id).status, flows.trace(agent).count("sent first")) == ("completed", 2)


def test_an_answer_is_pending_until_the_server_has_it(make_site, page, axe):
    ask = {"name": "sure", "type": "question", "question": f"Go on? {MARKUP}", "options": ["yes", "no"]}
    only_yes = {"name": "pick", "type": "switch", "cases": {"yes": "end"}}
    site = make_site(workflow=flows.flow(ask, {**ask, "name": "really"}, only_yes))
    run, held = site.agent.run("Go"), []
    page.goto(site.link)
    go(page, "Canvas")
    page.get_by_role("link", name="Answer its question").click()
    expect(page.get_by_role("heading", name=f"Go on? {MARKUP}")).to_be_visible()
    page.keyboard.press("1")
    expect(page.get_by_role("heading", name="Answered")).to_be_visible()
    visit(page, f"inbox/{flows.until(site.agent.questions.list)[0].id}")

    page.route("**/answer", lambda route: held.append(route), times=1)
    page.get_by_label("Or in your own words").fill("perhaps")
    with page.expect_request("**/answer"):
        press(page, "Answer")
    expect(page.get_by_role("button", name="Sending…")).to_be_visible()
    assert (serious_violations(page), page.get_by_role("heading", name="Answered").count()) == ([], 0)
    held[0].abort()
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    page.reload()
    expect(page.get_by_label("Or in your own words")).to_have_value("perhaps")
    press(page, "Answer")
    expect(page.get_by_text("'perhaps' is none of: yes")).to_be_visible()
    expect(live_markup(page)).to_have_count(0)
    assert site.agent.runs.get(run.id).status == "failed"
