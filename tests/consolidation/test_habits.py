"""Procedures, habits and priorities: what is learned from use with no model."""

import json

import pytest

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.testing import call
from tests.helpers import flows
from tests.helpers.depot import trace_of

NAMES = ("lamp", "kettle", "chair")
SEND = (call("pack"), call("ship"))
HABIT = "habit_find_track"


@pytest.fixture
def depot(make_depot):
    return make_depot(reflection={"episodes_a_run": 0, "habit_runs": 3})


def test_a_repeated_successful_sequence_becomes_a_procedure_once(depot):
    for name in NAMES:
        assert "nothing new.\nHabits" in depot.reflect().output
        depot.run(f"Where is the parcel with my {name}?", *trace_of(name))
    assert ["Procedures: 1 added" in depot.reflect().output for _ in range(2)] == [True, False]
    assert "mention parcel, it has worked to call find, then track." in depot.prompt("A parcel is missing")


@pytest.mark.parametrize("fault", [{"rating": 0.2}, {"correction": "Ask first"}, {"expected": "Other"}])
def test_a_sequence_that_people_fault_is_no_procedure(depot, fault):
    runs = [depot.run(f"Send the {name}", *SEND) for name in (*NAMES, "desk")]
    depot.agent.feedback(runs[0].id, **fault)
    for name in (*NAMES, "desk"):
        depot.run(f"Trace the {name}", *trace_of(name))
    depot.reflect()
    assert {"pack > ship", "find > track"} & set(depot.memory()) == {"find > track"}


def test_a_procedure_that_stops_working_is_retired_and_a_forgotten_one_stays_so(depot):
    for name in NAMES:
        depot.run(f"Send the {name}", *SEND)
        depot.run(f"Trace the {name}", *trace_of(name))
    depot.reflect()
    depot.agent.memory.forget("find > track")
    depot.run("Send the desk", *SEND, rating=0)
    assert "Procedures: 1 retired." in depot.reflect().output
    assert depot.memory() == {}


def test_procedures_that_follow_one_another_compose(depot):
    depot.run("Send it", *SEND)
    depot.run("Trace it", *trace_of("desk"))
    for name in NAMES:
        depot.run(f"Replace the {name}", *trace_of(name), *SEND)
    depot.reflect()
    assert depot.memory().keys() == {"find > track", "pack > ship", "find > track > pack > ship"}
    assert depot.memory()["find > track > pack > ship"].endswith("[find > track] followed by [pack > ship].")


def test_one_user_plants_no_shared_procedure_or_habit_and_several_need_a_person(depot):
    for name in NAMES:
        depot.run(f"Send the secret {name}", *SEND, user="ann")
    depot.reflect()
    agent = depot.agent
    assert ([*depot.memory("ann")], depot.memory(), agent.memory.held(), agent.proposals.list()) == (
        ["pack > ship"],
        {},
        [],
        [],
    )
    for user in ("bob", "cy"):
        depot.run(f"Send it for {user}", *SEND, user=user)
    depot.reflect()
    (held,), (proposal,) = agent.memory.held(), agent.proposals.list()
    assert (depot.memory(), held.value) == (
        {},
        "For requests that mention send, it has worked to call pack, then ship.",
    )
    assert "secret" not in proposal.model_dump_json()


@pytest.mark.parametrize(
    "asked",
    [
        lambda name: {"text": name},
        lambda name: {"text": json.dumps({"item": name})},
        lambda name: {"text": "Where is it?", "variables": {"order": {"item": name}}},
    ],
    ids=["input", "json", "variable"],
)
def test_a_frequent_reliable_procedure_becomes_a_habit_that_runs_without_planning(depot, asked):
    for name in NAMES:
        depot.run(asked(name)["text"], *trace_of(name, detail="full"), variables=asked(name).get("variables"))
    depot.reflect()
    assert ([each.status for each in depot.agent.proposals.list()], depot.agent.workflows.list()) == (["review"], [])
    flows.approve_last(depot.agent)
    run = depot.run(**asked("sofa"), workflow=HABIT)
    assert [(each.name, each.arguments) for each in run.calls] == [
        (each.name, each.arguments) for each in trace_of("sofa", detail="full")
    ]
    request = depot.model.requests[-1]
    assert (run.usage.calls, request.tools, "P-afos is on its way" in request.messages[-1].text) == (1, (), True)
    assert [each.name for each in depot.agent.workflows.list("track")] == [HABIT]


def test_a_habit_whose_answer_was_its_last_result_calls_no_model(depot):
    for name in NAMES:
        depot.run(name, *trace_of(name), f"P-{name[::-1]} is on its way")
    depot.reflect()
    assert not depot.agent.proposals.list()[0].needs_testing
    flows.approve_last(depot.agent)
    run = depot.run("sofa", workflow=HABIT)
    assert (run.output, run.usage.calls) == ("P-afos is on its way", 0)


@pytest.mark.parametrize(
    "episode",
    [
        lambda name: (f"Where is my {name}?", *trace_of(name)),
        lambda name: (f"The {name} for Smith", *trace_of("Smith")),
        lambda name: (name, *trace_of(name, detail="jo@example.com")),
        lambda name: (name, *trace_of(name, detail="{{ input }}")),
        lambda name: (name, call("find", name=name), call("track", parcel="The depot shuts on Sundays.")),
        lambda name: (name, *trace_of(name, **({"detail": "full"} if name == "lamp" else {}))),
    ],
    ids=["within prose", "a name that never varied", "an address", "a template", "a fixed result", "not always given"],
)
def test_no_habit_is_proposed_unless_every_argument_is_soundly_bound(depot, episode):
    for name in NAMES:
        depot.run(*episode(name))
    assert "Procedures: 1 added.\nHabits proposed: none." in depot.reflect().output
    assert depot.agent.proposals.list() == []


def test_a_rejected_habit_is_not_proposed_again(depot):
    for name in NAMES:
        depot.run(name, *trace_of(name))
    depot.reflect()
    depot.agent.proposals.reject(depot.agent.proposals.list()[0].id)
    depot.run("sofa", *trace_of("sofa"))
    depot.reflect()
    assert [each.status for each in depot.agent.proposals.list()] == ["rejected"]


def test_task_priorities_emerge_from_use_and_a_persons_still_wins(depot):
    plans = depot.agent.plans
    paint, _, _ = (plans.add_task(title, user="ann") for title in ("Paint the shed", "Sort invoices", "Mend printer"))

    def order():
        return [(task.title.split()[0], task.why) for task in plans.tasks(user="ann")]

    depot.run("Who will paint the shed?", user="bob")
    assert order() == [("Paint", ""), ("Sort", ""), ("Mend", "")]
    depot.run("Is my invoice there?", user="ann")
    depot.run("The printer jams", user="ann", rating=0)
    assert order() == [
        ("Mend", "it came up in 1 recent request; 1 of those went badly"),
        ("Sort", "it came up in 1 recent request"),
        ("Paint", ""),
    ]
    plans.update(paint.id, user="ann", priority="high")
    assert order()[0] == ("Paint", "a person set it high")
    plans.update(paint.id, user="ann", mark="done")
    assert order()[-1] == ("Paint", "")
    with pytest.raises(InputError, match="priority"):
        plans.update(paint.id, user="ann", priority="urgent")
