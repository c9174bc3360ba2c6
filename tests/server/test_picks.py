from agent_self_improvement.proposals.blind_picks import BlindPair
from tests.helpers import disputes


def test_picks_are_made_undone_weighed_and_measured_over_http(make_agent, connect):
    agent = make_agent(disputes.OLD, script=disputes.script, evidence={"estimate_cases": 20})
    disputes.logged(agent, disputes.inputs(fix=70))
    api, path = connect(agent), f"/api/proposals/{agent.propose(backstory=disputes.NEW).proposal_id}"
    assert api.get(path).json()["offer"]["available"] == 28
    assert api.post(f"{path}/picks/judge").json()["code"] == "judge_unchecked"
    first = api.post(f"{path}/pairs").json()
    assert api.post(f"{path}/picks", json={"case_id": first["case_id"], "better": "neither"}).status_code == 204
    assert api.post(f"{path}/picks/undo", params={"case_id": "case_other"}).status_code == 409
    assert api.post(f"{path}/picks/undo", params={"case_id": first["case_id"]}).status_code == 204
    assert api.post(f"{path}/pairs").json() == first
    for estimate, cases in ((False, 8), (True, 20)):
        while pair := api.post(f"{path}/pairs", json={"estimate": estimate}).json():
            api.post(f"{path}/picks", json={"case_id": pair["case_id"], "better": disputes.honestly(BlindPair(**pair))})
        outcome = api.post(f"{path}/weigh").json()
        evidence = outcome["evidence"]
        assert (outcome["verdict"], evidence["fixed"], evidence["fixed_sample"]) == ("approved", cases, estimate)
