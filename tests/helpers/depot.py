"""A toy depot, and a model that makes the calls it is told to, for tests of reflection."""

import json

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.testing import ScriptedModel, call

SOURCE = """
from agent_self_improvement import tool

@tool(read_only=True)
def find(name: str):
    if name == "down":
        raise ConnectionError("the line is down")
    return {"parcels": [{"id": f"P-{name[::-1]}"}], "note": "The depot shuts on Sundays."}

@tool(read_only=True)
def track(parcel: str, detail: str = "short"):
    return f"{parcel} is on its way"

def pack(): return "packed"
def ship(): return "shipped"
"""
TOOLS = [*(f"depot:{name}" for name in ("find", "track", "pack", "ship")), "memory_read", "memory_write"]
NOTHING = '{"facts": []}'


def lessons(facts=(), preferences=()):
    kinds = {"facts": facts, "preferences": preferences}
    return json.dumps({kind: [{"key": k, "value": v} for k, v in dict(each).items()] for kind, each in kinds.items()})


def trace_of(name, **extra):
    return [call("find", name=name), call("track", parcel=f"P-{name[::-1]}", **extra)]


class Depot:
    def __init__(self, make_agent, **settings):
        self.lines, self.records, self.draw = [], [], lambda record: NOTHING
        self.model = ScriptedModel(self._reply)
        self.agent = make_agent("Help at the depot.", tools=TOOLS, clients={"test:agent": self.model}, **settings)

    def _reply(self, request):
        if "long-term memory" not in request.messages[0].text:
            return self.lines.pop(0) if self.lines else "Done."
        self.records.append(record := json.loads(request.messages[-1].text))
        return self.draw(record)

    def run(self, text, *lines, rating=None, **options):
        self.lines = [*lines]
        run = self.agent.run(text, **options)
        if rating is not None:
            self.agent.feedback(run.id, rating=rating, user=options.get("user"))
        return run

    def reflect(self):
        return wait_for(self.agent.reflection.run())

    def prompt(self, text, **options):
        self.run(text, **options)
        return self.model.requests[-1].messages[0].text

    def memory(self, user=None):
        return {fact.key: fact.value for fact in self.agent.memory.list(user=user)}
