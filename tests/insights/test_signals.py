"""What is found with no model."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_self_improvement.evals.signals import wording_of
from agent_self_improvement.insights import symptoms
from agent_self_improvement.insights.frequency import _wilson
from agent_self_improvement.testing import call
from agent_self_improvement.text.words import words
from tests.helpers import flows
from tests.helpers.cli import Cli
from tests.helpers.errors import raises_code
from tests.helpers.worker import working


def chat(*turns, **fields):
    """A turn is the user's text, or a tool's name, argument and result."""
    messages = []
    for number, turn in enumerate(turns):
        if isinstance(turn, str):
            messages += [{"role": "assistant", "content": "Done."}] * bool(messages)
            messages.append({"role": "user", "content": turn})
        else:
            asked = {"id": str(number), "name": turn[0], "arguments": {"what": turn[1]}}
            messages += [{"role": "assistant", "tool_calls": [asked]}, {"role": "tool", "content": turn[2]}]
    return {"traj": [*messages, {"role": "assistant", "content": "Done."}], **fields}


def load(agent, *rows):
    (file := agent.folder / "log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    agent.runs.import_file(file)


def found(agent):
    return [(each.kind, each.subject, each.count) for each in agent.insights.find(max_calls=0)]


SOLD_OUT = [
    chat(
        "Book A",
        ("book", "A", "Error: no seats on flight HAT12"),
        "Try B",
        ("book", "B", "Error: no seats on flight X9"),
    ),
    chat("Move me", ("move", "A", '{"error": {"message": "No seats on flight HAT777."}}'), user="ann"),
    chat("Book C", ("book", "C", "ValueError: no seats on flight 31"), user="bo", reward=0.0),
]


def test_errors_are_grouped_by_cause_and_counted_by_conversation(make_agent, model):
    agent = make_agent()
    users = [chat(f"Find {name}", ("find", name, f"Error: no customer named {name}")) for name in ("Ann Lee", "Bob")]
    load(agent, *SOLD_OUT, *users, chat("News?", ("search", "news", "Error rates fell in May."), reward=1.0))
    assert sorted(found(agent), key=lambda each: -each[2]) == found(agent)
    first, second, third = found(agent)
    assert (first[::2], first[1].lower()) == (("tool-error", 3), "no seats on flight …")
    assert (second, third) == (("tool-error", "no customer named …", 2), ("disliked", "", 1))
    assert {agent.runs.get(it).input for it in agent.insights.list()[0].run_ids} == {"Book A", "Move me", "Book C"}
    assert model.requests == []


def test_loops_and_users_who_repeat_or_correct(make_agent):
    agent = make_agent()
    load(
        agent,
        chat("Wait for it", *[("poll", "job", "Pending")] * 3),
        chat("Three jobs", *[("poll", job, "Pending") for job in "abc"]),
        chat("When do you open today?", "When do you open today"),
        chat("Book Tuesday", "No, I said Tuesday"),
    )
    assert sorted(found(agent)) == [("corrected", "", 1), ("loop", "poll", 1), ("repeated", "", 1)]
    shown = {each.kind: agent.runs.get(each.run_ids[0]).input for each in agent.insights.list()}
    assert shown["corrected"] == "Book Tuesday"


def test_live_runs(office):
    agent, _ = office(["", call("nothing"), "Sorry"])
    for text in ("One", "Two"):
        agent.run(text)
    assert sorted(kind for kind, _, _ in found(agent)) == ["failure", "tool-error"]


@pytest.mark.parametrize(
    ("message", "following"),
    [("Where is my order 17?", "Where is my order 18?"), ("yes", "yes"), ("Is it open?", "No, thanks")],
)
def test_an_ordinary_next_message_is_no_symptom(message, following):
    assert symptoms.in_next_message(message, following) is None


@pytest.mark.parametrize(
    ("error", "wording"),
    [
        ("Error: total is 1,203.50, but paid 3", "total is …, but paid …"),
        ("HTTP 404 at https://x.example/a?b=1", "HTTP 404 at …"),
        ("KeyError: 'zip'", "KeyError: …"),
        ("Error: can't mail ann@x.example, it isn't valid", "can't mail …, it isn't valid"),
        ('Traceback (most recent call last):\n  File "a.py", line 3\nOSError: disk full', "disk full"),
        ("ValueError('bad date 2026-01-02')Traceback (most recent call last):\n  File", "bad date …"),
    ],
)
def test_an_errors_wording(error, wording):
    assert wording_of(error, []) == wording


@given(st.text(st.characters(codec="ascii", categories=["L", "Zs"]), max_size=40), st.integers(0), st.integers(0))
def test_numbers_never_split_a_cause(text, one, other):
    assert words(wording_of(f"Error: {text} #{one} x", [])) == words(wording_of(f"Error: {text} #{other} x", []))


@given(st.integers(1, 300), st.floats(0, 1))
def test_the_range_is_wilsons(read, share):
    from scipy.stats import binomtest

    wanted = binomtest(seen := round(read * share), read).proportion_ci(method="wilson")
    assert _wilson(seen, read) == pytest.approx(tuple(wanted), abs=1e-4)


def test_an_insight_keeps_its_id_and_its_dismissal(make_agent):
    agent = make_agent()
    load(agent, SOLD_OUT[0])
    (insight,) = agent.insights.find(max_calls=0)
    agent.insights.dismiss(insight.id)
    load(agent, SOLD_OUT[1])
    assert found(agent) == []
    with raises_code("invalid_input"):
        agent.improve(insight=insight.id)
    agent.insights.restore(insight.id)
    assert [(each.id, each.count) for each in agent.insights.find(max_calls=0)] == [(insight.id, 2)]
    with raises_code("not_found"):
        agent.improve(insight="ins_0")


def test_erasure_and_retention_reach_insights(make_agent):
    agent = make_agent(retention_days=30)
    load(agent, *SOLD_OUT, chat("Pay", ("pay", "x", "Error: Zelda is bankrupt"), user="ann"))
    agent.insights.find(max_calls=0)
    agent.erasure.erase("ann")
    assert "Zelda" not in json.dumps([*agent._runtime.store.dump()])
    assert len(agent.insights.list()[0].run_ids) == 2
    agent = flows.reopen(agent, (), ("days = 30.0", "days = 0.00000001"))
    agent.upkeep.tidy()
    assert "no seats" not in json.dumps([*agent._runtime.store.dump()]).lower()


@pytest.mark.slow
def test_the_command_works_with_a_model_that_is_not_there(make_agent):
    agent = make_agent()
    load(agent, *SOLD_OUT)
    asi = Cli(agent.folder)  # It has no client for the agent's model.
    first = asi.json("insights")[0]
    assert (first["count"], len(first["run_ids"]), first["id"] in asi("insights", "--all")[0]) == (3, 3, True)
    assert "Move me" in asi("insights", first["id"])[0]
    assert asi.json("insights", "dismiss", first["id"])["status"] == "dismissed"


@pytest.mark.slow
def test_the_routes(make_agent, connect):
    agent = make_agent(cycles={"enabled": False})
    load(agent, *SOLD_OUT)
    api = connect(agent)
    with working(agent):
        job = api.post("/api/insights", json={"max_calls": 0}).json()
        while (job := api.get(f"/api/jobs/{job['id']}").json())["status"] == "running":
            time.sleep(0.05)
        assert api.post("/api/improve", json={"insight": "ins_0"}).status_code == 404
    first, second = api.get("/api/insights").json()
    assert (job["status"], first["count"], api.get(f"/api/insights/{first['id']}").json()) == ("done", 3, first)
    api.post(f"/api/insights/{first['id']}/dismiss")
    assert [api.get(f"/api/insights?dismissed={it}").json()[0]["id"] for it in (0, 1)] == [second["id"], first["id"]]
