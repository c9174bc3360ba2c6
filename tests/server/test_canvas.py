"""A draft of a workflow, as the canvas edits it, and where a run's steps light up."""

import pytest

from tests.helpers import desk, flows
from tests.helpers.flows import flow, use


class Editor:
    def __init__(self, api, name=None):
        self.api, self.name, self.draft = api, name, None
        self.check()

    def post(self, **edit):
        return self.api.post("/api/canvas/draft", json={"name": self.name, "draft": self.draft, "edit": edit or None})

    def check(self, **edit):
        reply = self.post(**edit)
        assert reply.status_code == 200, reply.text
        self.checked, self.draft = reply.json(), reply.json()["draft"]
        return self.checked

    def add(self, name, kind, place, anchor, **config):
        return self.check(action="add", step={"name": name, "type": kind, "config": config}, place=place, anchor=anchor)

    def __getitem__(self, name):
        return next(step for step in self.draft["steps"] if step["name"] == name)

    @property
    def ways(self):
        return {f"{it['source']}>{it['target']}" for it in self.checked["graph"]["arrows"]}

    @property
    def faults(self):
        return {(it["step"], it["key"]) for it in self.checked["faults"]}


@pytest.fixture
def edit(office, connect):
    def start(*steps):
        agent, _ = office(workflow=flow(*steps))
        return agent, Editor(connect(agent))

    return start


def test_each_type_and_tool_has_a_form(edit):
    _, editor = edit(use("send", "a"))
    palette = editor.api.get("/api/canvas/palette").json()
    forms = {it["name"]: it["form"] for it in (*palette["types"], *palette["tools"])}
    shown = {name: [(it["key"], it["kind"], it["shape"], it["required"]) for it in forms[name]] for name in forms}
    assert shown["switch"] == [
        ("value", "template", "one", False),
        ("cases", "step", "mapping", True),
        ("default", "step", "one", False),
    ]
    assert shown["agent"] == [("prompt", "template", "one", False), ("tools", "tool", "list", False)]
    assert shown["send"] == [("what", "string", "one", True)]
    assert {it["name"] for it in palette["types"] if it["holds_steps"]} == {"group", "loop", "map", "parallel"}
    for kind in palette["types"]:
        editor.add(f"new_{kind['name']}", kind["name"], "before", "a")
    assert {step for step, _ in editor.faults} == {f"new_{it['name']}" for it in palette["types"]} - {"new_agent"}


def test_every_fault_is_put_on_its_step_and_key(edit):
    _, editor = edit(use("send", "a"), use("send", "b"), use("send", "c"), use("send", "d"))
    assert (editor.checked["is_active"], editor.faults) == (True, set())
    editor["d"]["config"]["arguments"] = {"what": "{{ plan }} {{ previous }}"}
    assert editor.check()["variables"] == ["plan"]
    editor["a"]["retries"], editor["b"]["config"]["arguments"] = 11, {}
    editor["c"]["config"]["arguments"], editor["c"]["next"] = {"what": "{{ steps.nobody }}"}, "end"
    editor.add("ask", "model", "before", "a")
    assert editor.faults == {("ask", "prompt"), ("a", "retries"), ("b", None), ("c", None), ("d", None)}
    for refused in (
        {"action": "rename", "name": "a", "to": "b"},
        {"action": "rename", "name": "a", "to": "two words"},
        {"action": "add", "step": {"name": "end"}, "place": "after", "anchor": "a"},
        {"action": "remove", "name": "nobody"},
    ):
        assert editor.post(**refused).status_code in (404, 422)


def test_adding_renaming_and_removing_keep_the_other_steps_wired(edit):
    pick = {"name": "pick", "type": "switch", "cases": {"x": "a"}, "default": "b"}
    reads = {"what": "Follow the steps.a. {{ steps.a }} {{ steps['a'] }} {{ steps.ab }}"}
    code = {"name": "sum", "type": "code", "code": "steps['a']"}
    _, editor = edit(
        use("echo", "ab", arguments={"value": 1}),
        pick,
        use("send", "a", next="b"),
        use("send", "b", arguments=reads),
        code,
    )
    editor.add("first", "agent", "before", "a")
    assert editor.ways == {"ab>pick", "pick>first", "pick>b", "first>a", "a>b", "b>sum", "sum>end"}
    editor.check(action="rename", name="a", to="z")
    assert (
        editor["b"]["config"]["arguments"]["what"]
        == "Follow the steps.a. {{ steps.z }} {{ steps['z'] }} {{ steps.ab }}"
    )
    assert editor["sum"]["config"]["code"] == "steps['z']"
    editor.check(action="remove", name="first")
    assert editor.ways == {"ab>pick", "pick>z", "pick>b", "z>b", "b>sum", "sum>end"}
    assert (editor.faults, editor.checked["removed"]) == (set(), ["a"])


def test_a_draft_takes_in_a_later_version_and_says_what_it_would_replace(edit):
    agent, editor = edit(use("send", "a"), use("send", "b"))
    editor["a"]["retries"] = 1
    desk.adopt(agent, workflow=flow(use("send", "a"), use("send", "b", retries=2)))
    assert (editor.check()["clashes"], editor.draft["base"], editor["b"]["retries"]) == ([], 3, 2)
    desk.adopt(agent, workflow=flow(use("send", "a", retries=3), use("send", "b")))
    assert (editor.check()["clashes"], editor.draft["base"]) == (["a"], 3)
    editor.check(action="keep")
    assert (editor.draft["base"], editor["a"]["retries"], editor["b"]["retries"]) == (4, 1, 0)
    desk.adopt(agent, workflow=editor.checked["text"])
    assert editor.check()["is_active"]


def test_a_step_lights_up_only_in_the_workflow_that_ran_it(office, connect):
    agent, _ = office()
    for name in ("called", "idle"):
        desk.adopt(agent, workflow=flow(use("send", "same"), use("send", "inner")), name=name)
    call = {"name": "call", "type": "workflow", "workflow": "called", "next": "end", "on_failure": "inner"}
    desk.adopt(agent, workflow=flow(use("send", "same"), call, use("send", "inner")))
    drawing = connect(agent).get("/api/canvas", params={"run": agent.run("Go").id}).json()
    lit = {it["id"]: [box["name"] for box in it["boxes"] if box["state"]] for it in drawing["graphs"]}
    assert lit == {"main": ["same", "call", "end", "tool:send"], "saved:called": ["same", "inner"], "saved:idle": []}
    assert flows.trace(agent) == ["sent same", "sent same", "sent inner"]
