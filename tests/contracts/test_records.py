import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from agent_self_improvement.contracts import ids
from agent_self_improvement.contracts.artifacts import ChangeSet, ModelSettings, Rule, SystemMessage, version_id
from agent_self_improvement.contracts.budget import Budget, Usage
from agent_self_improvement.text.formatting import points, printable

names = st.sampled_from(["backstory", "rule/0001", "rule/0002", "settings"])
versions = st.dictionaries(names, st.builds(Rule, text=st.sampled_from("abc")))


@pytest.mark.parametrize("kind", ids.Id.__subclasses__())
def test_ids_are_stable_printable_comparable_and_never_empty(kind):
    assert kind.of("content") == kind.of("content") != kind.of("other")
    assert kind.random() != kind.random()
    assert f"{kind('b')}" == "b"
    assert sorted([kind("b"), kind("a")]) == ["a", "b"]
    with pytest.raises(ValueError, match="cannot be empty"):
        kind(" ")


def test_an_artifacts_id_is_its_content_and_kind_in_every_release():
    assert SystemMessage(text="Be brief.").id == "art_4a01b7fd002563e61b1a02d42fd5b1ff"
    assert Rule(text="Be brief.").id != SystemMessage(text="Be brief.").id
    assert ModelSettings(temperature=1).id == ModelSettings(temperature=1.0, model=None).id


def test_an_artifact_cannot_be_changed():
    with pytest.raises(ValidationError):
        Rule(text="a").text = "b"


@given(versions, versions)
def test_the_change_between_two_versions_leads_from_one_to_the_other(old, new):
    change = ChangeSet.model_validate_json(ChangeSet.between(old, new).model_dump_json())
    assert change.applied_to(old) == new
    assert (version_id(old) == version_id(dict(reversed(new.items())))) == (not change.changes)


def test_one_unpriced_call_leaves_the_total_unpriced():
    assert (Usage(calls=1, usd=0.5) + Usage(calls=1, usd=None)).usd is None


def test_a_child_budget_draws_on_its_parent():
    parent = Budget(max_calls=2)
    child = Budget(max_calls=5, parent=parent)
    child.charge(Usage(calls=1))
    child.reserve(0)
    assert (parent.spent.calls, child.covers(0)) == (1, False)
    child.release(0)
    assert child.covers(0)


def test_control_characters_are_shown_and_not_obeyed():
    assert printable("a\x1b[2J\r\n\u202eb\tc\r") == "a\\x1b[2J\n\\u202eb\tc\\r"


def test_a_small_gain_is_not_rounded_to_nothing():
    assert [points(gain) for gain in (0.615, 0.0023, 0.0, -1e-7, -0.2)] == ["+62", "+0.2", "+0", "+0", "-20"]
