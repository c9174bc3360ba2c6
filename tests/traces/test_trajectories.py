"""A trajectory holds each request as it was sent, stores little, and gives up the text of whatever is deleted."""

import time

import pytest

from agent_self_improvement.contracts.errors import AgentFailure
from agent_self_improvement.contracts.events import ERASED, ModelRequested
from agent_self_improvement.ops import retention
from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import desk
from tests.helpers.flows import answer, reopen

TOOLS = """
from agent_self_improvement import tool

@tool(read_only=True)
def page(number: int):
    return f"Page {number} " + "text " * 50
"""
POLICY = "Follow the house policy. " * 200


@pytest.fixture
def reader(make_agent, write_code):
    write_code("book.py", TOOLS)

    def make(script, **settings):
        model = ScriptedModel(script)
        tools = ["book:page", "request_guidance"]
        return make_agent(POLICY, tools=tools, clients={"test:agent": model}, **settings), model

    return make


def sent(trajectory):
    return [(trajectory.prompt(each), trajectory.tools_offered(each)) for each in trajectory.model_calls]


def received(requests):
    return [(list(request.messages), list(request.tools)) for request in requests]


def stored_text(run):
    return "".join(event.model_dump_json() for event in run.events)


def test_it_holds_each_request_as_the_model_got_it_and_each_result_or_error(reader):
    agent, model = reader([[call("page", number=1), call("page", number="one")], call("burn"), "Done"])
    trajectory = agent.runs.trajectory(agent.run("Read").id)
    assert sent(trajectory) == received(model.requests)
    assert [(use.outcome, use.failed) for use in trajectory.tool_uses] == [
        ("ran", False),
        ("refused", True),
        ("denied", True),
    ]
    assert [use.result for use in trajectory.tool_uses] == [m.text for m in model.requests[-1].messages if m.answers]
    assert [step.output for step in trajectory.steps] == [trajectory.model_calls[-1].reply.text] == ["Done"]


def test_it_is_whole_after_a_wait_in_another_process(reader):
    agent, model = reader([call("page", number=1), call("request_guidance", question="More?")])
    run = agent.run("Read")
    answer(reopen(agent, ["Done"]), "No")
    trajectory = agent.runs.trajectory(run.id)
    *before, (last, _) = sent(trajectory)
    assert before == received(model.requests)
    assert (last[:-2], last[-1].role) == (list(model.requests[-1].messages), "tool")
    assert stored_text(agent.runs.get(run.id)).count(POLICY.strip()) == 1


def test_a_request_that_got_no_reply_is_in_it(reader):
    agent, model = reader([AgentFailure("Too long.")])
    trajectory = agent.run("Read").trajectory
    assert sent(trajectory) == received(model.requests)
    assert (trajectory.model_calls[0].reply, trajectory.steps[0].error) == (None, "Too long.")


def test_samples_are_told_from_the_answer(make_agent):
    trajectory = make_agent(confidence={"record": True, "samples": 2}).run("Hello").trajectory
    assert [each.purpose for each in trajectory.model_calls] == ["answer", "sample", "sample"]
    assert len({each.messages for each in trajectory.model_calls}) == 1


def test_each_further_call_stores_the_same_amount_and_the_fixed_prompt_is_stored_once(reader):
    pages = [call("page", number=number) for number in range(10, 50)]
    agent, _ = reader([*pages, "Done"], limits={"max_model_calls_a_step": 50})
    run = agent.runs.get(agent.run("Read").id)
    sizes = [len(event.model_dump_json()) for event in run.events if isinstance(event, ModelRequested)]
    assert len(sizes) == 41 and sizes[-1] < 1.1 * sizes[1]
    assert stored_text(run).count(POLICY.strip()) == run.trajectory.model_dump_json().count(POLICY.strip()) == 1


def expire_up_to(agent, run, monkeypatch):
    """Deletes this run and those before it."""
    agent = reopen(agent, (), ("model = ", "retention_days = 1e-9\nmodel = "))
    monkeypatch.setattr(retention, "now", lambda: run.ended_at + retention.timedelta(milliseconds=1))
    return agent.upkeep.tidy().runs_deleted


def test_a_sessions_earlier_turns_are_not_copied_and_expire_with_their_runs(make_agent, model, monkeypatch):
    agent = make_agent()
    first = agent.run("I live in Zanzibar", session="s")
    time.sleep(0.01)
    second = agent.run("Where do I live?", session="s")
    assert sent(agent.runs.trajectory(second.id)) == received(model.requests[-1:])
    assert "Zanzibar" in desk.texts(model.requests[-1:]) and "Zanzibar" not in stored_text(second)
    assert expire_up_to(agent, first, monkeypatch) == 1
    assert "Zanzibar" not in agent.runs.trajectory(second.id).model_dump_json()


def test_turns_that_were_sent_to_be_summarised_expire_with_their_runs(make_agent, monkeypatch):
    agent = make_agent(script=lambda request: "Noted", summarise_history=True)
    desk.adopt(agent, settings={"context_budget": 400})
    first = agent.run("I live in Zanzibar", session="s")
    time.sleep(0.01)
    later = [agent.run(f"Turn {number}" + " and so on" * 20, session="s").id for number in range(10)]

    def quoting():
        return [run_id for run_id in later if "Zanzibar" in stored_text(agent.runs.get(run_id))]

    assert quoting()
    assert expire_up_to(agent, first, monkeypatch) == 1
    assert quoting() == []


@pytest.fixture
def taught(make_agent):
    agent = make_agent(cases=desk.cases(100))
    assert agent.improve().verdict == "approved"
    return agent


@pytest.mark.slow
def test_a_removed_example_goes_from_the_prompts_of_runs_and_evaluations(taught):
    run, results = taught.run("A ticket about billing"), taught.eval().results
    shown = next(case for case in taught.cases.list() if case.id in run.trajectory.sources)
    unrelated = next(it.evaluation for it in results if shown.id not in (it.case.id, *it.evaluation.trajectory.sources))
    quoting = next(it.evaluation for it in results if shown.id in it.evaluation.trajectory.sources)
    assert shown.input in stored_text(run) and shown.input in quoting.model_dump_json()

    taught.cases.remove(shown.id)
    with taught._runtime.store.read() as uow:
        kept = uow.results.by_ids([quoting.id, unrelated.id])
    trajectory = taught.runs.trajectory(run.id)
    assert {message.text for message in trajectory.prompt(trajectory.model_calls[0])} == {ERASED}
    assert (trajectory.input, trajectory.output) == (run.input, run.output)
    assert shown.input not in kept[quoting.id].model_dump_json() and kept[quoting.id].score == quoting.score
    assert kept[unrelated.id] == unrelated


@pytest.mark.slow
def test_an_example_that_is_removed_during_an_evaluation_is_not_stored_with_it(taught):
    removed = []

    def remove_the_first_example(request):
        removed.append(next(case for case in taught.cases.list() if case.input == request.messages[1].text))
        taught.cases.remove(removed[0].id)
        return "billing_team"

    agent, cases = reopen(taught, remove_the_first_example), [{"input": "On billing", "expected": "billing_team"}]
    fresh = agent.eval(cases).results[0].evaluation
    with taught._runtime.store.read() as uow:
        stored = uow.results.by_ids([fresh.id])[fresh.id]
    assert removed[0].input in fresh.model_dump_json() and removed[0].input not in stored.model_dump_json()


def test_an_erased_users_shared_fact_goes_from_other_users_prompts(office):
    """Others use all its words too, so no search for the user's own words would find it."""
    said = "the best beach is the north one"
    keep = call("memory_write", key="best beach", value=said, reason="Told", scope="shared")
    agent, _ = office([keep, "Kept", "No idea"], None, ["memory_write"])
    agent.run(said, user="ann")
    agent.memory.approve(agent.memory.held()[0].id)
    theirs = agent.run("Is the north beach the best one?", user="bob")
    assert said in stored_text(theirs)
    agent.erasure.erase("ann")
    assert said not in stored_text(agent.runs.get(theirs.id))


@pytest.mark.slow
def test_no_learn_cases_trajectory_quotes_a_held_out_case(taught):
    learned = [it.evaluation.trajectory for it in taught.eval().results if it.case.split == "learn"]
    quoted = {source for trajectory in learned for source in trajectory.sources}
    assert quoted and quoted <= {case.id for case in taught.cases.list("learn")}


def test_only_an_operators_token_can_read_it(make_agent, connect):
    agent = make_agent("The password is swordfish.")
    client = connect(agent)
    tokens = {role: agent.tokens.create(f"the_{role}", role) for role in ("application", "operator")}
    theirs, ours = ({"Authorization": f"Bearer {token}"} for token in tokens.values())
    started = client.post("/api/runs", json={"input": "Hello"}, headers=theirs)
    path = f"/api/runs/{started.json()['id']}"
    assert "swordfish" not in started.text and client.get(path, headers=theirs).status_code == 403
    assert "swordfish" in str(client.get(path, headers=ours).json()["trajectory"])


def test_a_run_with_no_recorded_requests_gives_what_is_known(reader):
    agent, _ = reader([call("page", number=1), "Done"])
    run = agent.run("Read")
    as_released = tuple(event for event in run.events if not isinstance(event, ModelRequested))
    old, new = run.model_copy(update={"events": as_released}).trajectory, run.trajectory
    assert [(it.model, it.reply) for it in old.model_calls] == [(it.model, it.reply) for it in new.model_calls]
    assert (old.tool_uses, sent(old)) == (new.tool_uses, [([], [])] * 2)
