"""A toy office, whose tools leave a trace in a file, and short ways to drive and read runs."""

import json
import time

from agent_self_improvement import Agent
from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.testing import ScriptedModel, call

OFFICE = """
import asyncio, os, pathlib, signal
from agent_self_improvement import RunContext, tool

HERE = pathlib.Path(__file__).parent

def trace(line):
    with (HERE / "trace.log").open("a") as log:
        log.write(f"{line}\\n")

def happens_once(name):
    marker = HERE / name
    found = marker.exists()
    marker.unlink(missing_ok=True)
    return found

def act(verb, what):
    if happens_once(f"kill-before-{what}"):
        os.kill(os.getpid(), signal.SIGKILL)
    trace(f"{verb} {what}")
    if happens_once(f"kill-after-{what}"):
        os.kill(os.getpid(), signal.SIGKILL)
    if happens_once(f"fail-{what}"):
        raise ConnectionError("the line is down")
    return f"{verb} {what}"

def send(what: str):
    return act("sent", what)

@tool(idempotent=True)
def store(what: str, context: RunContext):
    with (HERE / "keys.log").open("a") as log:
        log.write(f"{context.call_id}\\n")
    return act("stored", what)

@tool(read_only=True)
def echo(value):
    return value

async def hold(what: str):
    trace(f"holding {what}")
    while not (HERE / f"release-{what}").exists():
        await asyncio.sleep(0.01)
    return act("held", what)

@tool(idempotent=True)
async def interview(context: RunContext):
    trace("interview")
    return [await context.ask("Name?"), await context.ask("Town?")]

async def careless(context: RunContext):
    return await context.ask("Well?")
"""
OFFICE_TOOLS = [f"office:{name}" for name in ("send", "store", "echo", "hold", "interview", "careless")]


def use(tool, name, **keys):
    """A step that calls one of the office's tools on its own name."""
    return {"name": name, "type": "tool", "tool": tool, "arguments": {"what": name}, **keys}


def flow(*steps, **keys):
    return json.dumps({**keys, "steps": steps})


def modify(action, **params):
    return call("workflow_modify", action=action, params=params)


def spawn(*children):
    return call("spawn_and_await", children=[{"input": each} if isinstance(each, str) else each for each in children])


def by_input(scripts):
    """A model with a script for each input. It keeps no state, so it serves parents, children and resumed runs.

    A line may be a function of the last tool's result. Past its script, it repeats that result.
    """

    def reply(request):
        start = max(position for position, turn in enumerate(request.messages) if turn.role == "user")
        lines, last = scripts[request.messages[start].text], request.messages[-1].text
        said = sum(turn.role == "assistant" for turn in request.messages[start:])
        line = lines[said] if said < len(lines) else last
        return line(last) if callable(line) else line

    return reply


def reopen(agent, script=(), *edits):
    """The same agent as a new process sees it, after any (old, new) edits to asi.toml."""
    settings = agent.folder / "asi.toml"
    for old, new in edits:
        assert old in settings.read_text()
        settings.write_text(settings.read_text().replace(old, new, 1))
    return Agent.open(agent.folder, clients={"test:agent": ScriptedModel(script)})


def trace(agent):
    log = agent.folder / "trace.log"
    return log.read_text().splitlines() if log.exists() else []


def events(run, kind):
    return [event for event in run.events if event.type == kind]


def results(run):
    return [event.result for event in events(run, "tool_returned")]


def outcomes(run):
    return [event.outcome for event in events(run, "tool_returned")]


def started(run):
    return [event.step for event in events(run, "step_started")]


def guards(agent):
    """Each guardrail and breaker that the audit log names."""
    return [guard for entry in agent.audit.list() if (guard := json.loads(entry.details).get("guard"))]


def actions(agent):
    return [entry.action for entry in agent.audit.list()]


def answer(agent, text, question=0):
    return wait_for(agent.questions.answer(agent.questions.list()[question].id, text))


def resume(agent, run, **options):
    return wait_for(agent.runs.resume(run.id, **options))


def approve_last(agent):
    return wait_for(agent.proposals.approve(agent.proposals.list()[-1].id))


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found
