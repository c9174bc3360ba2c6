"""Retakes the pictures of the web page, with a scripted model: `.venv/bin/python -m docs.screenshots`."""

import io
import json
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from agent_self_improvement import Agent
from agent_self_improvement.contracts.llm import LlmRequest
from agent_self_improvement.testing import ScriptedModel, call
from agent_self_improvement.testing.scripted import Line
from tests.helpers import desk, flows, parcels
from tests.helpers.servers import Server
from tests.page.helpers import visit
from tests.page.sites import Site

PROMPT = f"{parcels.PROMPT}\nLook the parcel up before you answer.\n"
TOOLS = '''
from agent_self_improvement import tool

@tool(read_only=True)
def track(parcel: str):
    """Says where a parcel is."""
    return {"parcel": parcel, "status": "in transit", "depot": "Leeds", "due": "Friday"}

def refund(order: str):
    """Pays an order back."""
'''
DEFLECTED, SHOUTED = "Please ring our hotline.", "IT COMES SOON."
ASKED = ("My lamp is late. It is parcel {}", "When will I get parcel {}", "Has the depot sent parcel {}")
WORKFLOW = flows.flow(
    {"name": "sort", "type": "model", "prompt": "What is wanted?\n\n{{ input }}", "choices": ["refund", "other"]},
    {"name": "route", "type": "switch", "cases": {"refund": "confirm"}, "default": "agent"},
    {"name": "confirm", "type": "question", "question": "Refund this? {{ input }}", "options": ["yes", "no"]},
    {"name": "pay", "type": "tool", "tool": "refund", "arguments": {"order": "{{ input }}"}, "next": "end"},
    {"name": "agent"},
)


def good(parcel: str) -> str:
    return f"{parcel} is in Leeds, and is due on Friday."


def script(request: LlmRequest) -> Line:
    brief, last = request.messages[0].text, request.messages[-1]
    if last.text.startswith("What is wanted?"):
        return "refund" if "money" in last.text else "other"
    if not brief.startswith(parcels.PROMPT):
        return parcels.all_in_one(request)
    if last.role == "user":
        return call("track", parcel=last.text.split()[-1])
    asked = request.messages[-3].text
    return DEFLECTED if "late" in asked and parcels.RULE not in brief else good(asked.split()[-1])


def chat(n: int) -> dict[str, object]:
    parcel = f"P-{4000 + n}"
    asked = ASKED[0 if n % 4 == 0 else 1 + n % 2].format(parcel)
    reply = DEFLECTED if n % 4 == 0 else SHOUTED if n % 10 == 1 else good(parcel)
    function = {"name": "track", "arguments": json.dumps({"parcel": parcel})}
    messages = [
        {"role": "user", "content": asked},
        {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": '{"depot": "Leeds", "due": "Friday"}'},
        {"role": "assistant", "content": reply},
    ]
    return {"user": f"customer-{n}", "messages": messages} | ({"rating": int(parcel in reply)} if n % 20 < 4 else {})


def with_insights(folder: Path) -> Agent:
    folder.mkdir()
    (folder / "shop.py").write_text(TOOLS)
    (folder / "chats.jsonl").write_text("\n".join(json.dumps(chat(n)) for n in range(80)))
    model = {"model": "openai-compatible:scripted", "base_url": Server(ScriptedModel(script)).url}
    quiet = {"embeddings": False, "proposers": ["reflection"], "cycles": {"enabled": False}}
    agent = Agent.create(folder, backstory=PROMPT, tools=["shop:track", "shop:refund"], **model, **quiet)
    agent.runs.import_file(folder / "chats.jsonl")
    agent.insights.find(max_calls=100)
    return agent


def propose(agent: Agent) -> str:
    agent.cases.add([{"input": ASKED[n % 3].format(f"P-{n}"), "expected": good(f"P-{n}")} for n in range(7000, 7120)])
    reason = "Answer questions about late parcels, and stop passing them on"
    return agent.propose(backstory=PROMPT + parcels.RULE, rationale=reason, review=True).proposal_id


def save(page: Page, name: str, height: int) -> None:
    page.set_viewport_size({"width": 1280, "height": height})
    page.wait_for_timeout(1500)
    picture = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    picture.quantize(dither=Image.Dither.NONE).save(Path(__file__).parent / f"images/{name}.png", optimize=True)


def retake(page: Page, site: Site) -> None:
    page.goto(site.link)
    page.get_by_role("list", name="Insights").wait_for()
    save(page, "overview", 640)
    visit(page, f"runs/{site.agent.run(ASKED[1].format('P-5120'), user='ann').id}")
    save(page, "run", 720)
    visit(page, f"inbox/{propose(site.agent)}")
    save(page, "inbox", 970)
    desk.adopt(site.agent, workflow=WORKFLOW)
    visit(page, "canvas?edit=main&step=route")
    save(page, "canvas", 800)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
        site = Site(with_insights(Path(home) / "parcel-support"))
        site.start()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        retake(browser.new_page(), site)
        site.stop()
