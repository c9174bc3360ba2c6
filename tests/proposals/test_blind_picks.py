import json
import random

import pytest

from agent_self_improvement import Agent
from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.errors import AgentFailure, BudgetExhausted, InfrastructureError, InputError
from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import desk, disputes
from tests.helpers.cli import Cli
from tests.helpers.disputes import NEW, OLD, RIGHT, honestly, inputs, perversely, pick

pytestmark = pytest.mark.usefixtures("seeded_ids")


@pytest.fixture
def proposed(make_agent):
    def make(texts, script=disputes.script, **settings):
        agent = make_agent(OLD, script=script, **settings)
        disputes.logged(agent, texts)
        return agent, agent.propose(backstory=NEW).proposal_id

    return make


def weigh(agent, proposal_id):
    return wait_for(agent.picks.weigh(proposal_id))


def refusal(work):
    with pytest.raises(InputError) as raised:
        wait_for(work)
    return raised.value.code


@pytest.mark.slow
def test_unlabelled_runs_alone_prove_a_change_in_points_over_all_of_them(proposed):
    agent, proposal_id = proposed(inputs(agree=90, fix=40, both=20))
    offer = agent.proposals.get(proposal_id).verdict.experiment.offer
    assert (offer.available, offer.is_measured, agent.cases.list()) == (60, False, [])
    shown = pick(agent, proposal_id)
    outcome = weigh(agent, proposal_id)
    proof = outcome.proposal.verdict.experiment.heldout
    assert (outcome.verdict, outcome.proposal.proven, agent.status.failed_tries) == ("approved", True, 0)
    assert {pair.input.split()[0] for pair in shown} == {"fix", "both"}
    assert {pair.input for pair in shown} <= desk.inputs(agent, "heldout")
    assert {pair.a == RIGHT for pair in shown if RIGHT in (pair.a, pair.b)} == {True, False}
    assert (proof.fixed, proof.broken, proof.disputed, proof.both_wrong) == (8, 0, len(shown), len(shown) - 8)
    assert len(proof.pairs) > len(shown) and proof.gain == pytest.approx(8 / len(proof.pairs))
    assert 2 * len(proof.pairs) <= outcome.usage.calls < 2 * (len(proof.pairs) + 8)
    assert 0 < proof.low < 40 / 150 < proof.high


def test_versions_that_always_agree_cost_no_pick_and_no_try(proposed):
    def script(request):
        return "Yes,  it is." if disputes.is_new(request) else "yes it is"

    agent, proposal_id = proposed(inputs(agree=40), script)
    assert pick(agent, proposal_id) == []
    assert (weigh(agent, proposal_id).verdict, agent.status.failed_tries) == ("review", 0)


def test_both_wrong_is_a_tie_that_spends_the_try_and_is_not_asked_again(proposed):
    agent, proposal_id = proposed(inputs(fix=25))
    shown = pick(agent, proposal_id, lambda pair: "neither")
    experiment = weigh(agent, proposal_id).proposal.verdict.experiment
    assert (len(shown), experiment.code, experiment.heldout.evidence) == (10, "out_of_inputs", 1)
    assert (pick(agent, proposal_id), agent.status.failed_tries) == ([], 1)
    disputes.logged(agent, inputs(fix=50))
    later = pick(agent, proposal_id)
    assert len(later) == 8 and not {pair.input for pair in later} & {pair.input for pair in shown}
    assert weigh(agent, proposal_id).proposal.verdict.experiment.attempt == 1


def test_proposing_the_change_again_raises_the_bar(proposed):
    agent, proposal_id = proposed(inputs(fix=40))
    pick(agent, proposal_id, perversely, most=1)
    agent.proposals.reject(proposal_id)
    assert len(pick(agent, agent.propose(backstory=NEW).proposal_id)) == 10


@pytest.mark.slow
def test_a_noisy_version_gains_nothing_from_what_was_logged_or_shown_first(proposed):
    """Every logged answer is wrong, and both versions are right half of the time."""
    rng = random.Random(0)
    agent, proposal_id = proposed(inputs(noisy=150), lambda request: rng.choice([RIGHT, "wrong"]))
    shown = pick(agent, proposal_id)
    proof = weigh(agent, proposal_id).proposal.verdict.experiment.heldout
    assert all({pair.a, pair.b} == {RIGHT, "wrong"} for pair in shown)
    assert agent.status.version == 1 and proof.low < 0 < proof.high and min(proof.fixed, proof.broken) > 5


def test_an_undone_pick_is_asked_again_as_it_was_and_only_the_new_one_counts(proposed):
    agent, proposal_id = proposed(inputs(fix=40))
    assert refusal(agent.picks.undo(proposal_id)) == "nothing_to_undo"
    pick(agent, proposal_id, most=2)
    (slip,) = pick(agent, proposal_id, perversely, most=1)
    following = wait_for(agent.picks.next(proposal_id))
    wait_for(agent.picks.undo(proposal_id))
    assert refusal(agent.picks.undo(proposal_id)) == "nothing_to_undo"
    assert agent.picks.standing(proposal_id).proposal.verdict.experiment.heldout is None
    rest = pick(agent, proposal_id)
    assert (rest[0], rest[1], len(rest)) == (slip, following, 6)
    assert weigh(agent, proposal_id).verdict == "approved"


def test_trying_both_sides_of_the_deciding_pair_wins_nothing(proposed):
    agent, proposal_id = proposed(inputs(fix=20))
    pick(agent, proposal_id, most=7)
    pick(agent, proposal_id, perversely, most=1)
    wait_for(agent.picks.undo(proposal_id))
    pick(agent, proposal_id, most=1)
    outcome = weigh(agent, proposal_id)
    assert (outcome.verdict, outcome.proposal.verdict.experiment.heldout.broken) == ("review", 1)


def test_a_weighed_pick_is_final(proposed):
    agent, proposal_id = proposed(inputs(fix=30))
    pick(agent, proposal_id, perversely, most=1)
    weigh(agent, proposal_id)
    assert refusal(agent.picks.undo(proposal_id)) == "pick_is_final"


def test_a_pair_that_was_shown_cannot_be_dodged(proposed):
    agent, proposal_id = proposed(inputs(fix=30))
    pair = wait_for(agent.picks.next(proposal_id))
    assert f"`asi label {proposal_id}`" in agent.status.next_steps[0]
    agent.cases.add([{"input": f"fix {number} more", "expected": RIGHT} for number in range(30)])
    with agent._runtime.store.write() as uow:
        uow.results.forget_all()
    again = wait_for(agent.picks.next(proposal_id))
    assert (again.case_id, again.a, again.b) == (pair.case_id, pair.a, pair.b)
    agent.cases.remove(pair.case_id)
    assert weigh(agent, proposal_id).proposal.verdict.experiment.heldout.broken == 1


def test_a_spent_budget_keeps_what_it_paid_for(proposed):
    agent, proposal_id = proposed(inputs(agree=50), limits={"max_calls": 24, "concurrency": 1})
    with pytest.raises(BudgetExhausted):
        wait_for(agent.picks.next(proposal_id))
    assert len(agent.proposals.get(proposal_id).picks) == 12
    assert wait_for(agent.picks.next(proposal_id)) is None


def test_inputs_on_which_both_versions_keep_failing_are_not_used_up(proposed):
    agent, proposal_id = proposed(inputs(fix=30), lambda request: AgentFailure("There is no key."))
    with pytest.raises(InfrastructureError):
        wait_for(agent.picks.next(proposal_id))
    assert (agent.proposals.get(proposal_id).picks, agent.status.failed_tries) == ((), 0)


def test_a_proposal_with_nothing_to_compare_on_says_so(make_agent):
    agent = make_agent(OLD, script=disputes.script)
    assert refusal(agent.picks.next(agent.propose(backstory=NEW).proposal_id)) == "no_inputs"


def test_imported_conversations_replay_their_turns_and_tools_and_run_no_side_effect(make_agent, write_code, tmp_path):
    ran = tmp_path / "ran"
    write_code("shop.py", f'def refund(order: str) -> None:\n    """Refunds."""\n    open({str(ran)!r}, "w").close()\n')

    def script(request):
        if (last := request.messages[-1]).role == "tool":
            return f"Done: {last.text}" if disputes.is_new(request) else "Done"
        if last.text != "Yes, do.":
            return "Shall I?"
        return call("refund", order=request.messages[1].text.split()[-1])

    def conversation(order):
        asked = {"id": "c", "type": "function", "function": {"name": "refund", "arguments": f'{{"order": "{order}"}}'}}
        turns = [("user", f"Refund {order}"), ("assistant", "Shall I?"), ("user", "Yes, do.")]
        messages = [{"role": role, "content": text} for role, text in turns]
        messages += [{"role": "assistant", "tool_calls": [asked]}]
        messages += [{"role": "tool", "tool_call_id": "c", "content": f"{order} paid"}]
        return json.dumps({"messages": [*messages, {"role": "assistant", "content": "Done"}]})

    agent = make_agent(OLD, script=script, tools=["shop:refund"])
    (tmp_path / "log.jsonl").write_text("\n".join(conversation(f"A{number}") for number in range(30)))
    agent.runs.import_file(tmp_path / "log.jsonl")
    shown = pick(agent, agent.propose(backstory=NEW).proposal_id, lambda pair: "same")
    assert shown and not ran.exists()
    for pair in shown:
        paid = f"{pair.history[0].text.split()[-1]} paid"
        assert [each.result for each in pair.recordings] == [paid] and (paid in pair.a) != (paid in pair.b)


def test_conversations_that_end_alike_are_compared_in_full(make_agent):
    cases = [{"input": text, "follow_ups": ["agree 0"], "expected": RIGHT} for text in inputs(fix=3)]
    agent = make_agent(OLD, script=disputes.script, cases=cases)
    pair = wait_for(agent.picks.next(agent.propose(backstory=NEW).proposal_id))
    assert ("wrong" in pair.a) != ("wrong" in pair.b) and pair.a.endswith(RIGHT) and pair.b.endswith(RIGHT)


@pytest.mark.slow
def test_traffic_that_picks_hold_out_reaches_no_writer_and_displaces_no_labelled_case(make_agent):
    writer = ScriptedModel(lambda request: desk.editing("Think."))
    cases = [{"input": f"both {number} labelled", "expected": RIGHT} for number in range(10)]
    settings = {"proposers": ["reflection"], "proposer_model": "test:writer", "evidence": {"heldout_max": 12}}
    agent = make_agent(OLD, script=disputes.script, cases=cases, clients={"test:writer": writer}, **settings)
    labelled = desk.inputs(agent, "heldout")
    disputes.logged(agent, [f"{text} logged" for text in inputs(fix=120)])
    shown = pick(agent, agent.propose(backstory=NEW).proposal_id, lambda pair: "same")
    assert [pair.input in labelled for pair in shown] == [False] * 8 + [True] * 4
    agent.improve()
    assert writer.requests and not [pair for pair in shown if pair.input in desk.texts(writer.requests)]


def test_runs_that_were_gathered_for_being_corrected_prove_nothing(make_agent):
    agent = make_agent(OLD, script=disputes.script)
    for text in inputs(fix=10):
        agent.feedback(agent.run(text, user=text).id, correction="No", user=text)
    agent.propose(backstory=NEW)
    assert (len(agent.cases.list("learn")), agent.cases.list("heldout")) == (10, [])


@pytest.mark.slow
def test_the_judges_model_spares_a_person_the_rewordings(proposed):
    def script(request):
        kind, is_new = request.messages[-1].text.split()[0], disputes.is_new(request)
        texts = {"agree": ("It is so", "So it is"), "number": ("It is 5", "It is 6"), "odd": ("Hm", "Eh")}
        return texts.get(kind, ("wrong", RIGHT))[is_new]

    def judge(request):
        data = json.loads(request.messages[-1].text)
        is_same = {"agree": True, "number": True, "fix": data["a"] == RIGHT}.get(data["input"].split()[0])
        return "?" if is_same is None else json.dumps({"replies": "same" if is_same else "different"})

    settings = {"judge_model": "test:judge", "clients": {"test:judge": ScriptedModel(judge)}}
    agent, proposal_id = proposed(inputs(agree=15, fix=15, number=15, odd=15), script, **settings)
    shown = pick(agent, proposal_id, lambda pair: "same")
    proof = weigh(agent, proposal_id).proposal.verdict.experiment.heldout
    assert {pair.input.split()[0] for pair in shown} == {"fix", "number", "odd"}
    assert proof.reworded == 24 - len(shown) > 0


@pytest.mark.slow
def test_a_judge_may_finish_the_picks_once_a_persons_picks_have_checked_it(proposed):
    def script(request):
        if request.output_schema:
            is_a = json.loads(request.messages[-1].text)["a"]["reply"] == RIGHT
            return json.dumps({"better": "a" if is_a else "b"})
        return disputes.script(request)

    agent, proposal_id = proposed(inputs(fix=150, break_=50), script, evidence={"heldout_share": 0.9})
    (agent.folder / "rubric.md").write_text("It is right.")
    assert refusal(agent.picks.ask_judge(proposal_id)) == "judge_unchecked"
    with agent._runtime.store.read() as uow:
        assert uow.looks.all(generation=uow.state.get().generation) == []
    wrong_every_fifth = iter([honestly, honestly, honestly, honestly, perversely] * 4)
    assert len(pick(agent, proposal_id, lambda pair: next(wrong_every_fifth)(pair), most=20)) == 20
    outcome = wait_for(agent.picks.ask_judge(proposal_id))
    experiment = outcome.proposal.verdict.experiment
    assert (outcome.verdict, experiment.heldout.by, experiment.attempt) == ("approved", "judge", 1)
    assert experiment.judge.pairs == 20  # Its own picks do not vouch for it.


@pytest.mark.slow
def test_after_a_proof_a_whole_fixed_sample_of_other_inputs_measures_the_gain(proposed):
    agent, proposal_id = proposed(inputs(agree=60, fix=90), evidence={"estimate_cases": 30})
    assert refusal(agent.picks.next(proposal_id, estimate=True)) == "no_estimate"
    proved_by = pick(agent, proposal_id)
    assert weigh(agent, proposal_id).verdict == "approved"
    measured_by = pick(agent, proposal_id, most=3, estimate=True)
    assert weigh(agent, proposal_id).proposal.verdict.experiment.estimate is None
    measured_by += pick(agent, proposal_id)
    experiment = weigh(agent, proposal_id).proposal.verdict.experiment
    estimate = experiment.estimate
    assert not {pair.input for pair in proved_by} & {pair.input for pair in measured_by}
    assert (len(estimate.pairs), estimate.fixed, experiment.comparison) == (30, len(measured_by), estimate)
    assert estimate.low < 0.6 < estimate.high and (agent.status.version, agent.status.failed_tries) == (2, 0)


@pytest.mark.slow
def test_picks_at_the_command_line_show_no_tally_until_the_end(tmp_path, serve):
    url, asi = serve(ScriptedModel(disputes.script)).url, Cli(tmp_path)
    agent = Agent.create(tmp_path, "openai-compatible:m", base_url=url, backstory=OLD, embeddings=False)
    disputes.logged(agent, inputs(fix=30))
    proposal_id = agent.propose(backstory=NEW).proposal_id
    first = asi.json("label", proposal_id)["next"]
    picked = asi.json("label", proposal_id, "--pick", f"{first['case_id']}=neither")
    assert (picked["verdict"], picked["evidence"], picked["next"]["picked"]) == ("review", None, 1)
    assert asi.json("label", proposal_id, "--undo")["next"] == first
    asi("label", proposal_id, typed="a\nu\nn\nq\n")
    assert asi.json("label", proposal_id, "--weigh")["evidence"]["both_wrong"] == 1
    pick(agent, proposal_id, most=7)
    last = wait_for(agent.picks.next(proposal_id))
    ended = asi.json("label", proposal_id, "--pick", f"{last.case_id}={honestly(last)}")
    assert (ended["verdict"], ended["next"], ended["evidence"]["disputed"]) == ("approved", None, 9)
