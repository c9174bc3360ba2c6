import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_self_improvement import Agent
from agent_self_improvement.contracts.artifacts import Blueprint, ChangeSet
from agent_self_improvement.versions.backstory import changes_for
from tests.helpers.desk import adopt, approve


@pytest.fixture
def agent(make_agent):
    return make_agent("One\n")


@pytest.fixture
def file(agent):
    return agent.folder / "backstory.md"


def test_the_file_follows_activations_and_rollbacks(agent, file):
    adopt(agent, backstory="Two\n")
    assert file.read_text() == "Two\n"
    agent.rollback()
    assert file.read_text() == "One\n"


@pytest.mark.parametrize("edit", [b"My own words\n", b"caf\xe9"])
def test_an_unproposed_edit_is_never_overwritten(agent, file, edit):
    file.write_bytes(edit)
    adopt(agent, backstory="Two\n")
    agent.rollback()
    assert Agent.open(agent.folder).status.unproposed_edits
    assert file.read_bytes() == edit


def test_a_proposed_edit_stays_in_the_file_until_the_prompt_changes(agent, file):
    file.write_text("Mine\n")
    outcome = agent.propose(backstory=file.read_text())
    assert (Agent.open(agent.folder).status.unproposed_edits, file.read_text()) == (False, "Mine\n")
    approve(agent, outcome)
    agent.rollback()
    assert file.read_text() == "One\n"


def test_saving_with_other_line_ends_is_not_an_edit(agent, file):
    file.write_bytes(b"\xef\xbb\xbfOne\r\n\r\n")
    assert not agent.status.unproposed_edits


def test_a_file_left_behind_by_a_killed_process_is_brought_up_to_date(agent, file):
    outcome = agent.propose(backstory="Two\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(agent._runtime.backstory), "sync", lambda self: None)
        approve(agent, outcome)
    assert file.read_text() == "One\n"
    Agent.open(agent.folder)
    assert file.read_text() == "Two\n"


def test_a_person_can_remove_one_rule_and_the_others_keep_their_names(make_agent):
    agent = make_agent("Intro\n\n## Learned rules\n- First\n- Second\n")
    outcome = agent.propose(backstory="Intro\n\n## Learned rules\n* Second\n")
    assert outcome.proposal.change.changes == {"rule/0001": None}


@given(
    st.lists(
        st.sampled_from(["Text", "", "## Learned rules", "- A rule", "- Another", "  - Nested", "{{ x", "-"]),
        max_size=7,
    )
)
def test_any_text_keeps_its_words_as_a_prompt_and_then_reads_back_unchanged(lines):
    text = "\n".join(lines)
    blueprint = Blueprint(ChangeSet(changes=changes_for(text, Blueprint({}))).applied_to({}))
    assert blueprint.prompt.split() == text.split()
    assert changes_for(blueprint.prompt, blueprint) == {}
