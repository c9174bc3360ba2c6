import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_self_improvement.prompts.sections import section_key, sections_of

HEADINGS = {"# A": ("A", 1), "  ## B ##": ("B", 2), "###\tC#": ("C#", 3), "D\n===": ("D", 1), "E\n---": ("E", 2)}
NO_HEADINGS = [
    *("Prose.", "#hashtag", "####### Seven", "    # Indented", "---", "- Item\n---", "> Quote\n---", "`<!--`"),
    *("```sh\n# x\n```", "````\n```\n# x\n````", "~~~\nx\n===\n```\n~~~", "- ```\n  # x\n  ```", "```a``` b"),
    *("<!--\n# x\n-->", "<!-- x -->\n---", "1. Item\n   ```\n   # x\n   ```\nProse."),
]


@given(st.lists(st.sampled_from([*HEADINGS] * 3 + NO_HEADINGS), max_size=12), st.sampled_from(["\n", "\r\n", "\r"]))
def test_it_finds_just_the_headings_that_were_written(blocks, line_end):
    sections = sections_of("\n\n".join(blocks).replace("\n", line_end))
    assert [(each.title, each.level) for each in sections] == [HEADINGS[each] for each in blocks if each in HEADINGS]


@given(st.lists(st.sampled_from([*HEADINGS, "\n", "\n", "```", "<!--", "-->"]) | st.text("#=- \n\ta"), max_size=20))
def test_in_any_text_a_section_runs_to_the_next_heading_that_is_no_deeper(pieces):
    text = "\n".join(pieces)
    sections = sections_of(text)
    for position, section in enumerate(sections):
        later = [each.start for each in sections[position + 1 :] if each.level <= section.level]
        assert section.start < section.body_start <= section.end == min(later, default=len(text))


@pytest.mark.parametrize("opening", ["```", "~~~~\n~~~", "<!--", "Text <!--", "<!-- a --> <!--", "- a\n  ```\n```"])
def test_what_is_left_open_hides_the_rest(opening):
    assert sections_of(f"{opening}\n\n# Title\n") == []


@pytest.mark.parametrize("heading", ["# Tone [Locked]", "# Tone <!--locked--> #", "Tone <!-- locked -->\n==="])
def test_a_mark_is_no_part_of_the_title(heading):
    assert [(each.title, each.marked) for each in sections_of(heading)] == [("Tone", True)]


def test_the_learned_rules_are_not_part_of_the_last_section():
    text = "# Tone\nWarm.\n## Learned rules\n- One\n"
    assert text[: sections_of(text)[0].end] == "# Tone\nWarm.\n"


def test_a_name_is_the_same_in_any_case_spacing_or_emphasis():
    assert len({*map(section_key, ["Red lines", "## RED  LINES", "**Red\u200b lines:**", "`red lines`"])}) == 1
    assert section_key("Red lines") != section_key("Red lines 2")
