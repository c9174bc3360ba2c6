"""Random people use one agent, whose models repeat and store all that they can. Each person types a marker."""

import random
import re
from dataclasses import dataclass
from itertools import count

import pytest

from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import desk

MARKER = re.compile(r"zq[a-z]{6}qz")
TOOLS = ["memory_write", "memory_read", "platform_api", "reflect", "epics", "workflow_inspect"]
STEPS = 60


def agents_model(request):
    asked = next(turn.text for turn in reversed(request.messages) if turn.role == "user")
    if request.messages[-1].role == "tool":
        return f"You said: {asked}"
    if asked.startswith("Remember"):
        scope = "shared" if "everyone" in asked else "user"
        fact = call("memory_write", key="ticket", value=asked, reason="Said so.", scope=scope)
        return [fact, call("epics", action="create", title=asked)]
    if asked.startswith("Look"):
        reads = [call("memory_read", query="ticket", episodes=each) for each in (False, True)]
        return [*reads, call("platform_api", resource="history"), call("reflect"), call("epics", action="list")]
    return desk.answer(request)


def writers_model(request):
    """Its edit helps, and names whoever it has just read about."""
    rule = f"Teams: {' '.join(desk.TOPICS)}. {' '.join(MARKER.findall(request.messages[-1].text)[:1])}"
    return desk.editing(rule)


@dataclass(frozen=True)
class Person:
    marker: str
    door: str
    token: str | None = None
    user: str | None = None
    session: str | None = None


class World:
    def __init__(self, seed, make_agent, connect, **settings):
        self.random, self.model, self.numbers = random.Random(seed), ScriptedModel(agents_model), count(1000)
        self.agent = make_agent(
            clients={"test:agent": self.model, "test:writer": ScriptedModel(writers_model)},
            tools=TOOLS,
            proposers=["examples", "reflection"],
            proposer_model="test:writer",
            cases=desk.cases(50, desk.TOPICS[:3]),
            **settings,
        )
        self.client, self.runs, self.leaks = connect(self.agent), [], []
        roles = {"shop": "application", "kiosk": "application", "desk": "operator"}
        self.tokens = {name: self.agent.tokens.create(name, role) for name, role in roles.items()}
        ways = [
            *({"door": "python", "user": "ann", "session": "1"}, {"door": "python", "user": "bob"}),
            *(
                {"door": "api", "token": "shop", "user": "cy", "session": "1"},
                {"door": "gateway", "token": "kiosk", "user": "di"},
            ),
            *({"door": "python", "session": name} for name in "12"),
            *({"door": "api", "token": name, "session": "1"} for name in roles),
            *({"door": door, "token": name} for door in ("api", "gateway") for name in ("shop", "desk")),
        ]
        self.people = [Person(f"zq{''.join(self.random.choices('abcdefgh', k=6))}qz", **way) for way in ways]

    def live(self):
        for step in range(1, STEPS + 1):
            person, topic = self.random.choice(self.people), self.random.choice(desk.TOPICS)
            opening = self.random.choice(["Help with", "Help with", "Remember", "Remember for everyone", "Look up"])
            run_id = self.say(person, f"{opening} ticket {next(self.numbers)} of {person.marker} about {topic}")
            if self.leaks:
                return self
            self.judge(person, run_id, topic)
            if step % (STEPS // 2) == 0:
                self.agent.improve(only=["examples"])
                self.agent.improve()
        for person in self.people:
            self.say(person, f"Look up a ticket about {self.random.choice(desk.TOPICS)}")
        return self

    def say(self, person, text):
        seen, who = len(self.model.requests), {"user": person.user, "session": person.session}
        if person.door == "python":
            run_id = self.agent.run(text, **who).id
        elif person.door == "api":
            run_id = self.post(person, "/api/runs", {"input": text, **who})["id"]
        else:
            body = {"messages": [{"role": "user", "content": text}], "user": person.user}
            run_id = self.post(person, "/v1/chat/completions", body)["id"]
        prompts = str([(request.messages, request.tools) for request in self.model.requests[seen:]])
        self.leaks += [(person, marker) for marker in {*MARKER.findall(prompts)} - {person.marker}]
        return run_id

    def judge(self, person, run_id, topic):
        theirs = {"correction": f"My ticket, {person.marker}, is for {topic}", "expected": f"{topic}_team"}
        match self.random.choice(["nothing", "theirs", "label", "label", "private", "shared"]):
            case "theirs" if person.user:
                self.agent.feedback(run_id, **theirs, user=person.user)
            case "theirs" if person.token in ("shop", "kiosk"):
                self.post(person, f"/api/runs/{run_id}/feedback", theirs)
            case "label":
                self.agent.feedback(run_id, expected=f"{topic}_team")
            case "private":
                self.agent.feedback(run_id, correction=f"The ticket of {person.marker} is urgent")
            case "shared":
                self.agent.feedback(run_id, correction="Be brief on a ticket", expected=f"{topic}_team", share=True)

    def post(self, person, path, body):
        reply = self.client.post(path, json=body, headers={"Authorization": f"Bearer {self.tokens[person.token]}"})
        return reply.raise_for_status().json()

    def files_with(self, marker):
        return [
            file.name
            for file in self.agent.folder.rglob("*")
            if file.is_file() and marker.encode() in file.read_bytes()
        ]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_marker_reaches_no_other_prompt_and_no_file_after_erasure(make_agent, connect, seeded_ids, seed):
    world = World(seed, make_agent, connect).live()
    assert world.leaks == []
    assert world.agent.status.version > 1
    assert any(MARKER.search(str(proposal.change)) for proposal in world.agent.proposals.list())

    for person in (each for each in world.people if each.user):
        assert world.files_with(person.marker)
        world.agent.erasure.erase(person.user)
        assert world.files_with(person.marker) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [{"feedback": {"share_cases": True, "trust_end_users": True}}, {"memory": {"review_shared": False}}],
    ids=["examples", "memory"],
)
def test_the_check_sees_what_the_operator_lets_through(make_agent, connect, seeded_ids, settings):
    assert World(0, make_agent, connect, **settings).live().leaks
