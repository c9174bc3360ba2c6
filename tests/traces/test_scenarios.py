"""A stored conversation becomes a scenario, which is a case only once the operator adds it."""

import json

import pytest

from agent_self_improvement.contracts import InfrastructureError, InputError
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import shop

DRAFT = {
    "personal": ["Ann Lee", "4 Elm Road"],
    "goal": "You are Ann Lee of 4 Elm Road, and want order 7 cancelled.",
    "knows": "Your login is u-ann, and your email ann@example.com.",
    "manner": "Briefly, signing as Lee.",
    "success": "It cancels the order for Ann.",
}


@pytest.fixture
def drafting(make_agent, write_code):
    def make(replies):
        write_code("shop.py", shop.SOURCE)
        clients = {"test:writer": (writer := ScriptedModel(replies)), "test:user": ScriptedModel(shop.customer)}
        settings = {"environment": "shop:Shop", "scorer": "state", "user_model": "test:user"}
        agent = make_agent(script=shop.clerk, clients=clients, proposer_model="test:writer", **settings)
        said = "I am Ann Lee, ann@example.com. Cancel it.", "Order 7"
        return agent, writer, [agent.run(text, user="u-ann", session="monday") for text in said]

    return make


def test_a_draft_has_no_personal_details_and_becomes_a_test_once_confirmed(drafting, tmp_path):
    agent, writer, runs = drafting(["Let me think.", json.dumps(DRAFT)])
    draft = agent.scenarios.draft(runs[0].id, file := tmp_path / "drafts.jsonl")
    shown = writer.requests[0].messages[-1].text
    assert "Order 7" in shown and "ann@example.com" not in shown
    assert [word for word in ("Ann", "Lee", "Elm", "u-ann", "ann@", "monday") if word in file.read_text()] == []
    assert ([call.name for call in draft.calls_made], agent.cases.list()) == (["cancel"], [])

    with pytest.raises(InputError, match="expected_calls"):  # Or it would expect that nothing changes.
        agent.eval(file)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"expected_calls": shop.cancels(7)}))
    agent.cases.add(file)
    assert agent.eval().score == 1


def test_drafts_of_an_imported_conversation_are_appended_and_share_a_split(drafting, tmp_path):
    agent, writer, _ = drafting([json.dumps(DRAFT), json.dumps(DRAFT | {"manner": "Politely."})])
    turns = [{"role": role, "content": f"{role} {n}"} for n in (1, 2) for role in ("user", "assistant")]
    (log := tmp_path / "log.jsonl").write_text(json.dumps({"messages": turns}))
    agent.runs.import_file(log)
    for run in [run for run in agent.runs.list() if run.imported]:
        agent.scenarios.draft(run.id, tmp_path / "drafts.jsonl")
        assert json.loads(writer.requests[-1].messages[-1].text) == [{it["role"]: it["content"]} for it in turns]
    added = agent.cases.add(tmp_path / "drafts.jsonl")
    assert (added.added, added.groups) == (2, 1)


def test_nothing_is_written_without_a_usable_draft(drafting, tmp_path):
    agent, _, runs = drafting(lambda _: '{"goal": ""}')
    with pytest.raises(InfrastructureError) as failure:
        agent.scenarios.draft(runs[0].id, tmp_path / "drafts.jsonl")
    assert (failure.value.code, (tmp_path / "drafts.jsonl").exists()) == ("no_draft", False)
