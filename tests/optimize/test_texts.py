"""Exact edits to an agent's texts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_self_improvement.contracts.artifacts import Blueprint, Rule, Step, SystemMessage, Template, Workflow
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.improvement import TextEdit
from agent_self_improvement.contracts.llm import ToolSpec
from agent_self_improvement.optimize.texts import Texts, texts_in_code
from agent_self_improvement.user_code.entry import Declared

BOOK = ToolSpec(name="book", description="Books.", parameters={"properties": {"day": {"type": "string"}}})
DRAFT = Step(name="draft", type="model", config={"prompt": "Draft {{ input }}", "system": "You draft."})
AGENT = Texts(
    Blueprint(
        {
            "backstory": SystemMessage(text="Greet {{ name }}.\nRefund   everything.\nBe brief. Be kind.\n"),
            "rule/0001": Rule(text="Sign off."),
            "prompt/sorter": SystemMessage(text="Sort {ticket} by team."),
            "template": Template(text="Ticket: {{ input }}"),
            "workflow": Workflow(steps=(Step(name="again", type="loop", steps=(DRAFT,)),)),
        }
    ),
    texts_in_code([BOOK], Declared({"late": "Added since."}, {"search": "Searches."})),
)


def edited(part, old, new, texts=AGENT):
    return texts.after(texts.changes_for(TextEdit(part=part, old=old, new=new)))


@pytest.mark.parametrize(
    ("part", "old", "new", "ending"),
    [
        ("backstory", "Refund everything.", "Ask.", "\nAsk.\nBe brief. Be kind.\n\n## Learned rules\n- Sign off.\n"),
        ("backstory", "Refund everything.", "", "}}.\nBe brief. Be kind.\n\n## Learned rules\n- Sign off.\n"),
        ("backstory", "", "- Say\nwhy.", "- Sign off.\n- Say why.\n"),
        ("backstory", "- Sign off.", "- Wave.\n- Bow.", "## Learned rules\n- Wave.\n- Bow.\n"),
        ("backstory", "Sign off.", "", "Be kind.\n"),
        ("prompt/sorter", "team", "topic", "Sort {ticket} by topic."),
        ("prompt/sorter", "", "Be quick.", "by team.\n\n## Learned rules\n- Be quick.\n"),
        ("prompt/late", "since", "later", "Added later."),
        ("prompt/late", "", "Wait.", "Added since.\n\n## Learned rules\n- Wait.\n"),
        ("description/search", "", "Slowly.", "Searches. Slowly."),
        ("template", "Ticket:", "Question:", "Question: {{ input }}"),
        ("step/draft/prompt", "Draft", "Outline", "Outline {{ input }}"),
        ("step/draft/system", "", "Briefly.", "You draft. Briefly."),
        ("description/book", "Books.", "Books a table.", "Books a table."),
        ("description/book/day", "", "As DD.MM.", "As DD.MM."),
    ],
)
def test_an_edit_changes_its_own_part_and_no_other(part, old, new, ending):
    after = edited(part, old, new).by_name
    assert after[part].endswith(ending)
    assert [name for name, text in after.items() if text != AGENT.by_name[name]] == [part]


@pytest.mark.parametrize(
    ("part", "old", "new", "fault"),
    [
        ("backstory", "Be", "Stay", "is there 2 times"),
        ("backstory", "Refund nothing.", "Ask.", "is not there"),
        ("backstory", "every", "no", "is not there"),
        ("backstory", "Be kind.", "Be kind.", "changes nothing"),
        ("backstory", "", "SIGN OFF", "changes nothing"),
        ("backstory", "Greet {{ name }}.", "Greet them.", "loses the placeholder"),
        ("prompt/sorter", "{ticket}", "it", "loses the placeholder"),
        ("step/draft/prompt", "{{ input }}", "", "loses the placeholder"),
        ("prompt/sortre", "team", "topic", "Did you mean 'prompt/sorter'"),
    ],
)
def test_an_edit_that_does_not_apply_says_why(part, old, new, fault):
    with pytest.raises(InputError, match=fault):
        edited(part, old, new)


@pytest.mark.parametrize(
    "placeholder", ["{user.name}", "{rows[0]}", "{total:,.2f}", "{name!r}", "%(name)s", "%(total).2f", "${CITY:-Oslo}"]
)
def test_a_placeholder_that_the_users_code_fills_in_survives(placeholder):
    texts = Texts(Blueprint({"backstory": SystemMessage(text=f"Greet {placeholder} warmly.")}))
    with pytest.raises(InputError, match="loses the placeholder"):
        edited("backstory", f"Greet {placeholder}", "Greet them", texts)


@pytest.mark.parametrize("passage", ['{"total": 3}', "{total: 3}", r"\d{3}", "$20", "5%(net) or so"])
def test_what_only_resembles_a_placeholder_can_be_replaced(passage):
    texts = Texts(Blueprint({"backstory": SystemMessage(text=f"Write {passage} there.")}))
    assert edited("backstory", passage, "it", texts).blueprint.backstory == "Write it there."


def test_the_model_is_told_an_arguments_new_description():
    tool = edited("description/book/day", "", "As DD.MM.").blueprint.described(BOOK)
    assert tool.description == "Books."
    assert tool.parameters == {"properties": {"day": {"type": "string", "description": "As DD.MM."}}}


def test_the_first_text_of_an_empty_prompt_keeps_its_lines():
    assert edited("backstory", "", "One.\nTwo.", Texts(Blueprint({}))).blueprint.prompt == "One.\nTwo."


def test_a_passage_is_found_in_a_script_without_spaces():
    texts = Texts(Blueprint({"backstory": SystemMessage(text="请总是退款。")}))
    assert edited("backstory", "总是", "不要", texts).blueprint.backstory == "请不要退款。"


@given(st.lists(st.text("ab.*(é\\", min_size=1, max_size=5), min_size=1, max_size=8), st.data())
def test_an_edit_and_its_reverse_leave_the_text_as_it_was(lines, data):
    text = "\n".join(f"<{number}{line}>" for number, line in enumerate(lines))
    old, new = data.draw(st.sampled_from(text.splitlines())), "[" + data.draw(st.text("ab\\1$")) + "]"
    there = edited("backstory", old, new, Texts(Blueprint({"backstory": SystemMessage(text=text)})))
    assert there.blueprint.backstory == text.replace(old, new)
    assert edited("backstory", new, old, there).blueprint.backstory == text


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("main", ["backstory"]),
        ("prompt", ["backstory", "prompt"]),
        ("sorter", ["prompt/sorter"]),
        ("book", ["description/book"]),
        ("draft", ["step/draft"]),
        ("examples", ["examples"]),
    ],
)
def test_a_part_can_be_named_as_a_user_would(name, parts):
    assert AGENT.parts_named([name]) == parts


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("A.\nGo. B.\n", "A.\nB.\n"),
        ("A. Go.\nB.\n", "A.\nB.\n"),
        ("A.\n  Go.\nB.", "A.\nB."),
        ("A. Go. B.", "A. B."),
        ("- A.\n- Go.\n- B.", "- A.\n- B."),
        ("1. Go.\n2. B.", "2. B."),
        ("- Go. B.", "- B."),
    ],
)
def test_a_deletion_leaves_no_stray_space_or_bullet(text, left):
    texts = Texts(Blueprint({"backstory": SystemMessage(text=text)}))
    assert texts.changes_for(TextEdit(part="backstory", old="Go.", new=""))["backstory"].text == left
