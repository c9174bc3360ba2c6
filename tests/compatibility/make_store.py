"""Makes an agent with every kind of record and a waiting run, and keeps it as a fixture. Run it once for each format.

python -m tests.compatibility.make_store
"""

import gzip
import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from pydantic_core import to_json

from agent_self_improvement import Agent
from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.artifacts import ChangeSet
from agent_self_improvement.contracts.ids import InsightId, RunId
from agent_self_improvement.contracts.overrides import RequestOverrides
from agent_self_improvement.contracts.runs import Task
from agent_self_improvement.contracts.stored.ab_tests import Rater
from agent_self_improvement.contracts.stored.insights import Insight, Reading
from agent_self_improvement.contracts.stored.search import RejectedCandidate
from agent_self_improvement.storage import schema, tables
from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import desk
from tests.helpers.pictures import picture

TOOLS = ["request_guidance", "workflow_create", "spawn_and_await", "memory_write"]
SHOUT = "steps:\n- {name: shout, type: code, code: 'input.upper()'}\n"
CALLS = {
    "Ask me": call("request_guidance", question="Which colour?"),
    "Remember": call("memory_write", key="pet", value="Ann has a parrot.", reason="She said so."),
    "Draft": call("workflow_create", name="loud", description="Shouts.", spec="steps: [{name: say, prompt: Shout.}]"),
    "Delegate": call("spawn_and_await", children=[{"input": "A note about sales"}]),
}


def script(request):
    last = request.messages[-1]
    if last.role == "tool":
        return f"Told: {last.text}"
    if request.output_schema:
        return json.dumps({"facts": [], "lessons": [], "edits": []})
    return CALLS.get(last.text) or desk.answer(request)


def open_with_its_model(folder):
    return Agent.open(folder, clients={"test:agent": ScriptedModel(script)})


def fill(folder):
    settings = {
        "tools": TOOLS,
        "proposers": ["examples"],
        "confidence": {"record": True},
        "breakers": {"calls_a_day": 10**6},
    }
    Agent.create(folder, "test:agent", backstory=desk.UNTAUGHT, clients={"test:agent": None}, **settings)
    agent = open_with_its_model(folder)
    agent.cases.add(desk.cases(60))
    agent.improve()
    agent.cases.add([{"input": "Zoë's 007", "expected": desk.WRONG, "tags": "odd", "plan": "gold"}])
    agent.improve()
    adopt_every_kind_of_artifact(agent)
    agent.memory.add("hours", "We open at nine.")
    agent.memory.add("hours", "We open at ten.")
    agent.plans.add_task("Write the notes", epic_id=agent.plans.add_epic("Launch").id)
    agent.tokens.create("shop")
    for text in ("Remember", "Draft", "Delegate"):
        agent.feedback(agent.run(text, user="ann", session="monday").id, rating=1, user="ann")
    briefed = wait_for(
        agent.runs.perform(Task(input="A note about returns", brief=RequestOverrides(system="Ours.")), RunId.random())
    )
    agent.feedback(briefed.id, rating=0, expected="returns_team", correction="Returns have a team.")
    agent.run("A note about sales", images=[picture("red")])
    agent.run("Forget me", user="gone")
    agent.erasure.erase("gone")
    agent.eval(version=1)
    wait_for(agent.reflection.run())
    agent.to_label.list(5)
    wait_for(agent.cycles.run_if_due())
    wait_for(agent.trials.start(agent.propose(backstory="Be new.", review=True).proposal_id, 0.5))
    for number in range(12):
        agent.feedback(agent.run("Hello", user=(user := f"user {number % 5}")).id, rating=number % 2, user=user)
    add_what_takes_much_traffic(agent)
    agent.runs.enqueue("A note about billing")
    assert agent.run("Ask me", version=agent.status.version).status == "waiting"
    return agent


def adopt_every_kind_of_artifact(agent):
    agent.exports.version(edited := agent.folder / "edited")
    files = {
        "backstory.md": f"{desk.UNTAUGHT}\n## Learned rules\n- Be brief.\n",
        "prompts/check.md": "Check it.\n",
        "template.jinja": "{{ input }}",
        "workflows/shout.yaml": SHOUT,
        "written_tools/twice.py": "def twice(n: int):\n    'Doubles it.'\n    return 2 * n\n",
    }
    manifest = json.loads((edited / "version.json").read_text())
    manifest["parts"] |= {
        "settings": {"kind": "settings", "temperature": 0.5},
        "format": {"kind": "reply_format", "labels": [f"{topic}_team" for topic in desk.TOPICS]},
        "description/memory_write": {"kind": "tool_description", "text": "Remember a thing."},
    }
    for name, text in {**files, "version.json": json.dumps(manifest)}.items():
        (edited / name).parent.mkdir(exist_ok=True)
        (edited / name).write_text(text)
    desk.approve(agent, agent.exports.propose(edited))


def add_what_takes_much_traffic(agent):
    active = agent.versions.get()
    with agent._runtime.store.write() as uow:
        uow.versions.set_sources(active.artifacts["rule/0001"].id, [active.examples[0].ref])
        run_id, insight_id = uow.runs.latest(1)[0].id, InsightId.of("fault")
        uow.insights.save(Insight(id=insight_id, kind="fault", title="Guesses the team", run_ids=(run_id,)))
        uow.readings.save(Reading(run_id=run_id, note="Guesses the team", faults={insight_id: run_id}))
        uow.results.add_rejected(
            "context", RejectedCandidate(recipe=ChangeSet(changes={"examples": None}), learn_cases=36)
        )
        uow.ratings.save_rater(Rater(test_id=uow.state.get().trial, user="user 1", used_from=1, differences={1: 2}))


def seen_through_the_api(agent):
    """What a later release must still show. It may show more fields."""
    runs = [agent.runs.get(run.id) for run in agent.runs.list(1000)]
    parts = {
        "runs": runs,
        "feedback": [agent.runs.feedback_on(run.id) for run in runs],
        "cases": agent.cases.list(),
        "versions": agent.versions.list(),
        "artifacts": [
            {name: [part.id, part] for name, part in agent.versions.get(each.number).artifacts.items()}
            for each in agent.versions.list()
        ],
        "activations": agent.versions.activations(),
        "proposals": agent.proposals.list(),
        "questions": agent.questions.list(),
        "tokens": agent.tokens.list(),
        "plans": [agent.plans.epics(), agent.plans.tasks()],
        "cycles": agent.cycles.list(),
        "trial": agent.trials.latest(),
        "audit": agent.audit.list(),
        "memory": [agent.memory.list(), agent.memory.list(user="ann")],
    }
    return json.loads(to_json(parts))


if __name__ == "__main__":
    (fixture := Path(__file__).with_name("formats") / schema.REVISIONS[-1]).mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        made = fill(Path(scratch, "agent"))
        made.exports.version(fixture / "exported")
        made.exports.store(fixture / "store.jsonl.gz")
        (fixture / "seen.json.gz").write_bytes(gzip.compress(to_json(seen_through_the_api(made))))
        shutil.copy(made.folder / "asi.toml", fixture / "settings.toml")
        with closing(sqlite3.connect(made.folder / ".asi/store.db")) as store:
            store.execute("VACUUM INTO ?", [f"{scratch}/whole.db"])
            empty = [name for name in tables.metadata.tables if not store.execute(f"SELECT 1 FROM {name}").fetchone()]
        (fixture / "store.db.gz").write_bytes(gzip.compress(Path(scratch, "whole.db").read_bytes()))
    assert {*empty} == {table.name for table in tables.TRANSIENT}, f"These tables have no row: {empty}"
