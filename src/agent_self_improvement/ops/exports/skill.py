"""What the agent has learned, for a coding assistant: as an Agent Skills `SKILL.md`, or a section of `AGENTS.md`."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from agent_self_improvement._util.files import make_folder, read_text, write_text
from agent_self_improvement.contracts.artifacts import Blueprint, Rule
from agent_self_improvement.contracts.errors import Conflict, InputError
from agent_self_improvement.contracts.stored.memory import Fact
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.text.front_matter import split_front_matter
from agent_self_improvement.text.personal import without_keys

SKILL = "SKILL.md"
BEGIN, END = "<!-- asi:begin. `asi export` rewrites this section. -->", "<!-- asi:end -->"
LONGEST_DESCRIPTION = 1024
_SKILL_NAME = re.compile(r"(?=.{1,64}$)[a-z0-9]+(-[a-z0-9]+)*")
_SECTION = re.compile(r"<!-- asi:begin\b.*?" + re.escape(END), re.DOTALL)
OURS = re.compile(rf"{_SECTION.pattern}|^description: \"Rules and procedures that [^\n]*", re.DOTALL | re.MULTILINE)
"""Matches the section that an export wrote in a file."""
HEADINGS = {"procedure": "Procedures", "fact": "Facts", "note": "Facts", "correction": "Corrections"}


def export(path: Path, agent: str, blueprint: Blueprint, facts: Sequence[Fact]) -> None:
    """Writes the skill. In an existing file, only the marked section is replaced."""
    body = _body(blueprint, facts)
    if not body:
        raise InputError(
            "The agent has no learned rule, procedure or shared fact yet. Run `asi improve` or `asi reflect`."
        )
    section = f"{BEGIN}\n## What {agent} has learned\n\n{body}\n{END}"
    old = read_text(path, newline="") if path.exists() else _opening(path, agent, blueprint, facts)
    if (old.count("<!-- asi:begin"), old.count(END)) != (len(_SECTION.findall(old)),) * 2 or old.count(END) > 1:
        raise Conflict(f"{path} has a stray asi:begin or asi:end mark. Leave one of each, or none.")
    line_end = "\r\n" if "\r\n" in old else "\n"
    section = section.replace("\n", line_end)
    new = _SECTION.sub(lambda _: section, old) if END in old else f"{old.rstrip()}{line_end * 2}{section}{line_end}"
    make_folder(path.parent)
    write_text(path, new.lstrip(), private=False)


def _body(blueprint: Blueprint, facts: Sequence[Fact]) -> str:
    lists = {"Rules": [rule.text for rule in blueprint.named(Rule).values()]}
    lists.update((title, []) for title in HEADINGS.values())
    for fact in facts:
        if fact.kind in HEADINGS:
            lists[HEADINGS[fact.kind]].append(_told(fact))
    return "\n".join(f"### {title}\n\n{''.join(map(_item, items))}" for title, items in lists.items() if items)


def item(fact: Fact) -> str:
    return _item(_told(fact))


def _told(fact: Fact) -> str:
    return fact.value if fact.kind == "correction" else f"{fact.key}: {fact.value}"


def _item(text: str) -> str:
    """Escapes comment markers, so that the text cannot end the section or hide from a reader."""
    return "- " + "\n  ".join(without_keys(text).replace("<!--", "&lt;!--").strip().splitlines()) + "\n"


def _opening(path: Path, agent: str, blueprint: Blueprint, facts: Sequence[Fact]) -> str:
    if path.name != SKILL:
        return ""
    for own in (blueprint.backstory, *blueprint.files.values()):
        if split_front_matter(own)[0].strip("\ufeff"):
            return own  # The prompt is a skill already.
    if not _SKILL_NAME.fullmatch(name := path.resolve().parent.name):
        raise InputError(
            f"A skill is named after its folder, in lower-case letters, digits and hyphens, and {name!r} is not. "
            "Give a path such as .claude/skills/team-rules/SKILL.md."
        )
    topics = ", ".join(fact.key for fact in facts if fact.kind == "procedure")
    task = shorten(blueprint.own_text, 300)
    description = f"Rules and procedures that {agent} learned from use. Use them for this work: {task} {topics}"
    quoted = json.dumps(shorten(description, LONGEST_DESCRIPTION), ensure_ascii=False)
    return f"---\nname: {json.dumps(name)}\ndescription: {quoted}\n---\n"
