import pytest

from agent_self_improvement import Agent
from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import desk, garden
from tests.helpers.cli import Cli

pytestmark = pytest.mark.usefixtures("seeded_ids")


def serve_tickets(agent, count):
    return {agent.run(case["input"]).id: case["expected"] for case in desk.cases(count)}


def provable(agent):
    return agent.improve(dry_run=True).plan.heldout_cases


@pytest.mark.slow
def test_labels_on_random_picks_are_proof_and_those_on_teaching_picks_only_teach(make_agent):
    agent = make_agent()
    answers = serve_tickets(agent, 150)
    offers = agent.to_label.list(80)
    for offer in offers:
        agent.feedback(offer.run_id, expected=answers[offer.run_id])
    inputs = {kind: {offer.input for offer in offers if offer.kind == kind} for kind in ("teaching", "random")}
    assert inputs["teaching"] and inputs["teaching"] <= desk.inputs(agent, "learn")
    assert provable(agent) == len(inputs["random"] & desk.inputs(agent, "heldout")) > 10


@pytest.mark.slow
def test_labelling_only_some_random_picks_proves_nothing_until_the_rest_are_labelled(make_agent):
    agent = make_agent()
    answers = serve_tickets(agent, 150)
    drawn = [offer.run_id for offer in agent.to_label.list(100) if offer.kind == "random"]
    for run_id in drawn[::2]:
        agent.feedback(run_id, expected=answers[run_id])
    assert provable(agent) == 0
    assert [offer.run_id for offer in agent.to_label.list(50) if offer.kind == "random"] == drawn[1::2]
    for run_id in drawn[1::2]:
        agent.feedback(run_id, expected=answers[run_id])
    assert provable(agent) > 10


def test_the_teaching_picks_are_disliked_common_and_unlike_each_other(make_agent):
    agent = make_agent(cases=[{"input": "Where is my parcel", "expected": "shipping", "golden": True}])
    common = {agent.run(f"Refund the broken kettle lid {number}").id for number in range(12)}
    disliked = {agent.run(f"Cancel subscription{'!' * number}", user="ann").id for number in range(4)}
    for run_id in disliked:
        agent.feedback(run_id, rating=0, user="ann")
    for text in ("Where is my parcel?", "Opening hours", "Gift wrap"):
        agent.run(text)
    first, second = (offer for offer in agent.to_label.list(4) if offer.kind == "teaching")
    assert (first.run_id in common, second.run_id in disliked) in [(True, True), (False, False)]
    assert "rated low" in first.why + second.why and "other runs" in first.why
    with pytest.raises(InputError, match="1 to 200"):
        agent.to_label.list(0)


@pytest.mark.slow
def test_selective_labels_do_not_keep_a_generation_full(make_agent):
    agent = make_agent(evidence={"heldout_max": 12})
    for run_id, expected in [*serve_tickets(agent, 100).items()][::3]:
        agent.feedback(run_id, expected=expected)
    assert provable(agent) == 0
    for case in desk.cases(25, start=100):
        agent.feedback(agent.run(case["input"]).id, expected=case["expected"])
    assert provable(agent) >= 10


@pytest.mark.slow
def test_a_person_labels_confirms_and_picks_at_the_command_line(tmp_path, serve):

    server = serve(ScriptedModel(garden.script()))
    agent = Agent.create(tmp_path, "openai-compatible:m", base_url=server.url, backstory=garden.PLAIN, embeddings=False)
    runs, asi = garden.traffic(agent, 24, rated_every=None), Cli(tmp_path)
    (tmp_path / "rubric.md").write_text(f"<!-- Draft -->\n{garden.RUBRIC}")
    assert "Stored 2 labels" in asi("label", typed="what\nY\nn\nNo step\ns\n")[0]
    said = [each for run in runs for each in agent.runs.feedback_on(run.id)]
    assert {(each.rating, each.comment) for each in said} == {(1, None), (0, "No step")}
    assert asi.json("rubric", "confirm") == {"text": garden.RUBRIC.strip(), "confirmed": True}
    proposal_id = agent.propose(backstory=garden.HELPFUL).proposal_id
    asi("label", proposal_id, typed="a\nq\n")
    waiting = wait_for(agent.picks.next(proposal_id))
    picked = asi.json("label", proposal_id, "--pick", f"{waiting.case_id}=b")
    assert sum(pick.difference != 0 for pick in agent.proposals.get(picked["proposal_id"]).picks) == 2


@pytest.mark.slow
def test_one_users_flood_does_not_void_the_labels_around_it(make_agent):
    agent = make_agent()
    for number, case in enumerate(desk.cases(50)):
        agent.feedback(agent.run(case["input"]).id, expected=case["expected"])
        flood = agent.run(f"Spam {number}", user="flood")
        if number % 2:
            agent.feedback(flood.id, expected="spam")
    heldout = desk.inputs(agent, "heldout")
    assert len(heldout) > provable(agent) == len([text for text in heldout if "Spam" not in text]) > 10
