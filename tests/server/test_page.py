"""The page in Chromium, against `asi serve` as a real process. Every model here is scripted."""

import importlib
import re
from dataclasses import replace
from pathlib import Path

from playwright.sync_api import expect

from agent_self_improvement.testing import call
from tests.helpers import desk, flows, garden

ROOT = Path(__file__).parents[2]
AXE = ROOT / "frontend/node_modules/axe-core/axe.min.js"
MARKUP = "<img src=http://example.invalid/a onerror=alert(1)> ![a](http://example.invalid/b) <script>alert(2)</script>"
VIEWS = (
    "",
    "inbox",
    "inbox/labels",
    "chat",
    "runs",
    "canvas",
    "tasks",
    "versions",
    "backstory",
    "memory",
    "cases",
    "audit",
    "access",
)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def confirm(page, name, **fields):
    dialog = page.get_by_role("dialog")
    for label, text in fields.items():
        dialog.get_by_label(label).fill(text)
    dialog.get_by_role("button", name=name, exact=True).click()
    expect(dialog).to_be_hidden()


def go(page, view):
    page.get_by_role("navigation", name="Views").get_by_role("link", name=view).click()


def chat(page, text):
    go(page, "Chat")
    page.get_by_role("link", name="New chat").click()
    expect(page.get_by_text("Try the agent")).to_be_visible()
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Details")).to_be_visible()
    return page.get_by_role("log").locator(".card .text")


def step(page, name, state):
    return page.locator(f'[data-step="{name}"][data-state="{state}"]')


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


def test_chat_correct_improve_review_approve_and_roll_back(make_site, page):
    site = make_site()
    site.agent.cases.add(desk.cases(100))
    page.goto(site.link)
    expect(chat(page, "A letter about legal")).to_have_text(desk.WRONG)
    assert "token" not in page.url
    press(page, "Bad")
    expect(page.get_by_role("button", name="Bad")).to_have_attribute("aria-pressed", "true")
    press(page, "Correct")
    page.get_by_label("Share my words").check()
    confirm(page, "Remember it", **{"What it should know": "A letter about legal goes to legal_team."})
    expect(chat(page, "A letter about legal")).to_have_text("legal_team")
    expect(chat(page, "My note about sales")).to_have_text(desk.WRONG)

    go(page, "Overview")
    press(page, "Improve")
    page.get_by_label("Let me review it first").check()
    confirm(page, "Start")
    page.get_by_role("link", name="Open the proposal").click(timeout=120_000)  # It waits for a whole search.
    expect(page.get_by_text("0% → 100%")).to_be_visible()
    expect(page.get_by_role("heading", name=re.compile("Fixed"))).to_be_visible()
    page.keyboard.press("a")
    page.keyboard.type("Looks right")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Approved by the operator (server). The gain is proven. Looks right")).to_be_visible()
    expect(chat(page, "My note about sales")).to_have_text("sales_team")

    go(page, "Versions")
    expect(page.get_by_text("proven better")).to_be_visible()
    press(page, "Roll back to this")
    confirm(page, "Make it active")
    expect(chat(page, "My note about sales")).to_have_text(desk.WRONG)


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


def test_children_appear_a_stale_tab_changes_nothing_and_a_lost_connection_recovers(make_site, page, monkeypatch):
    monkeypatch.setenv("ASI_TOKEN", "a%fixed^token")
    script = flows.by_input(
        {"Split it": [flows.spawn("Part one", "Part two"), "Done"], "Part one": ["1"], "Part two": ["2"]}
    )
    site = make_site(script, tools=["spawn_and_await"])
    page.goto(site.link)
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("missing, wrong or revoked")
    page.get_by_label("Token").fill("a%fixed^token")
    page.keyboard.press("Enter")
    go(page, "Canvas")
    site.agent.run("Split it")
    expect(page.locator(".frame", has_text="Child run")).to_have_count(2)

    waiting = site.agent.propose(backstory="Mine.").proposal_id
    go(page, "Inbox")
    press(page, "Approve")
    desk.adopt(site.agent, settings={"temperature": 1})
    expect(page.get_by_text("Version 2", exact=True)).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Version 2 has become active since you saw version 1")
    assert (site.agent.status.version, site.agent.proposals.get(waiting).status) == (2, "review")
    page.keyboard.press("Escape")
    press(page, "Test it on version 2")
    expect(page.get_by_text(re.compile("· On version 2"))).to_be_visible()
    press(page, "Dismiss")

    go(page, "Backstory")
    press(page, "Edit")
    page.get_by_role("textbox", name="Backstory").fill("Half a thought")
    go(page, "Cases")
    go(page, "Backstory")
    expect(page.get_by_role("textbox", name="Backstory")).to_have_value("Half a thought")

    go(page, "Memory")
    site.stop()
    expect(page.get_by_text("The connection is lost")).to_be_visible()
    site.agent.memory.add("while away", "The shop is green.")
    site.start()
    expect(page.get_by_text("The shop is green.")).to_be_visible()
    expect(page.get_by_text("The connection is lost")).to_be_hidden()
    assert "a%fixed^token" not in site.link + (site.agent.folder / "serve.log").read_text()


def test_labels_and_blind_picks_work_from_the_keyboard(make_site, page):
    site = make_site(garden.script(), garden.PLAIN)
    (site.agent.folder / "rubric.md").write_text(garden.RUBRIC)
    runs = garden.traffic(site.agent, 24, rated_every=None)
    proposal_id = site.agent.propose(backstory=garden.HELPFUL).proposal_id
    page.goto(site.link)
    go(page, "Inbox")
    page.get_by_role("link", name="Compare answers blind").click()
    expect(page.get_by_role("heading", name="Which answer is better?")).to_be_visible()
    page.keyboard.press("1" if garden.STEP in page.locator(".pair pre").first.inner_text() else "2")
    assert flows.until(lambda: [pick for pick in site.agent.proposals.get(proposal_id).picks if pick.difference == 1])
    page.keyboard.press("j")
    expect(page.get_by_text("1 of 10")).to_be_visible()
    page.keyboard.press("y")
    expect(page.get_by_text("2 of 10")).to_be_visible()
    assert [each.rating for run in runs for each in site.agent.runs.feedback_on(run.id)] == [1]


def test_every_view_keeps_text_as_text_and_passes_axe_in_both_themes(make_site, page, needs):
    needs(AXE.exists(), "axe is not installed. Run `make page`.")
    said = flows.by_input({MARKUP: [call("echo", value=MARKUP), MARKUP]})
    site = make_site(
        lambda request: said(request) if request.messages[-1].text == MARKUP else desk.answer(request),
        tools=["office:echo"],
    )
    agent, serious = site.agent, []
    page.add_init_script(path=AXE)
    page.goto(site.link)

    def look_at(views, theme):
        page.emulate_media(color_scheme=theme)
        for view in views:
            page.evaluate("path => history.pushState(null, '', path)", f"/{view}")
            expect(page.get_by_role("heading", level=1)).to_be_visible()
            expect(page.locator(".loading")).to_have_count(0)
            found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
            serious.extend(
                (view, it["id"], it["nodes"][0]["html"]) for it in found if it["impact"] in ("serious", "critical")
            )
            assert page.locator("main :is(img, script, iframe)").count() == 0

    for theme in ("light", "dark"):
        look_at(VIEWS, theme)
    run = agent.run(MARKUP, user=MARKUP)
    agent.feedback(run.id, rating=0, comment=MARKUP)
    agent.cases.add([{**case, "input": case["input"] + MARKUP} for case in desk.cases(40)])
    agent.memory.add(MARKUP, MARKUP)
    agent.plans.add_task(MARKUP, epic_id=agent.plans.add_epic(MARKUP).id)
    agent.tokens.create("shop")
    proposal = desk.approve(agent, agent.propose(backstory=desk.ALL_KNOWING + MARKUP, rationale=MARKUP, review=True))
    for theme in ("light", "dark"):
        look_at([*VIEWS, f"runs/{run.id}", f"inbox/{proposal.proposal_id}"], theme)
    expect(page.get_by_role("heading", name=MARKUP)).to_be_visible()
    assert serious == []
