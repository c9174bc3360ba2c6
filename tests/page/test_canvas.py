"""Runs on the canvas, and edits of a workflow."""

import importlib
import re
from dataclasses import replace

from playwright.sync_api import expect

from tests.helpers import flows
from tests.page.helpers import MARKUP, ROOT, confirm, go, press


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


def test_pause_edit_resume_and_answer_a_question(make_site, page):
    ask = {"name": "sure", "type": "question", "question": f"Go on? {MARKUP}", "options": ["yes", "no"]}
    workflow = flows.flow(flows.use("hold", "first"), flows.use("send", "second"), ask)
    site = make_site(workflow=workflow, tools=flows.OFFICE_TOOLS)
    run = site.agent.runs.enqueue("Go")
    page.goto(site.link)
    go(page, "Canvas")
    expect(step(page, "first", "running")).to_be_visible()
    press(page, "Pause")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    (site.agent.folder / "release-first").touch()

    page.locator('[data-step="second"]').click()
    page.get_by_label("Keys, as JSON").fill("{")
    page.get_by_role("button", name="Propose").click()
    expect(page.get_by_role("alert")).to_contain_text("not JSON")
    confirm(page, "Propose", Keys='{"type": "tool", "tool": "send", "arguments": {"what": "edited"}}')
    page.get_by_role("link", name="Open the proposal").click()
    press(page, "Approve")
    confirm(page, "Approve")
    go(page, "Canvas")
    press(page, "Resume")
    page.get_by_role("link", name="Answer its question").click()
    expect(page.get_by_role("heading", name=f"Go on? {MARKUP}")).to_be_visible()
    page.keyboard.press("1")
    expect(page.get_by_role("main").get_by_text("completed")).to_be_visible()
    assert flows.trace(site.agent) == ["holding first", "held first", "sent edited"]
    assert site.agent.runs.get(run.id).output == "yes"

    go(page, "Canvas")
    expect(step(page, "end", "completed")).to_be_visible()
    page.locator('[data-nodeid="main/first"][data-handlepos="bottom"]').hover()
    page.mouse.down()
    target = page.locator('[data-nodeid="main/sure"][data-handlepos="top"]').bounding_box()
    page.mouse.move(target["x"] + 4, target["y"] + 4, steps=5)
    page.mouse.up()
    expect(page.get_by_label("Then go to")).to_have_value("sure")
