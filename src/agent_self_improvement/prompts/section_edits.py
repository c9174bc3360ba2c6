"""Edits to a prompt's text, a section at a time."""

from agent_self_improvement.contracts.artifacts import RULES_HEADING, Blueprint
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.prompts.sections import LIST_MARKER, RULES_KEY, Section, section_key, sections_of
from agent_self_improvement.text.words import pick

IDENTITY, CHECKLIST = "Identity", "Quality checklist"
FRAMEWORK = {
    IDENTITY: "You are a helpful assistant.",
    "Capabilities": "- Use a tool when it gives a surer answer than you could.\n- Say so when a task is beyond you.",
    "Guidelines": "- Ask when a request could mean two things.\n- Never make up a fact.",
    CHECKLIST: "- It answers what was asked.\n- Each claim has a basis.\n- It is no longer than it needs to be.",
}


def with_framework(prompt: str) -> str:
    """Adds those of the four sections that it lacks. Text with no headings becomes the identity."""
    if prompt.strip() and all(section.key == RULES_KEY for section in sections_of(prompt)):
        prompt = f"## {IDENTITY}\n{prompt}"
    for title, body in FRAMEWORK.items():
        if not sections_named(prompt, title):
            prompt = with_section(prompt, title, body)
    return prompt


def sections_named(prompt: str, title: str) -> list[Section]:
    """The very title wins over its other spellings, which tells `C#` from `C`."""
    key = section_key(title)
    alike = [section for section in sections_of(prompt) if section.key == key]
    return [section for section in alike if section.title == title] or alike


def with_section(prompt: str, title: str, content: str) -> str:
    """Replaces what is under one heading, or adds the section before the learned rules."""
    title = " ".join(title.split()).lstrip("# ")
    found, opening = sections_named(prompt, title), next(iter(sections_named(content, title)), None)
    if len(found) > 1:
        raise InputError(f"{len(found)} sections are headed {title!r}. Name the one above, or send the whole text.")
    if opening and not content[: opening.start].strip():
        content = content[opening.body_start :]
    body = content.rstrip().lstrip("\r\n")
    if found:
        start, end, heading = found[0].start, found[0].end, prompt[found[0].start : found[0].body_start].rstrip()
    else:
        sections = sections_of(prompt)
        start = end = sections.pop().start if sections and sections[-1].key == RULES_KEY else len(prompt)
        # At the top level, so that it does not land inside the section before it, which may be locked.
        heading = f"{'#' * min((section.level for section in sections), default=2)} {title}"
    return _joined(prompt[:start], f"{heading}\n{body}", prompt[end:])


def with_rules_last(prompt: str, baseline: Blueprint) -> str:
    """Gathers the rules into the list that ends a prompt, wherever a model has put them.

    Left anywhere else, a rule would turn into plain text, which has no sources and is never withdrawn.
    """
    known = [rule.text for rule in baseline.rules_of(None).values()]
    own_lines = {line.strip() for line in baseline.backstory.splitlines()}
    text, listed = _without_rules_section(prompt, own_lines)
    rules, rest = [pick(rule, known) or rule for rule in listed], []
    for line in text.splitlines(keepends=True):
        if line.strip() not in own_lines and (rule := pick(_unlisted(line), known)):
            rules.append(rule)
        else:
            rest.append(line)
    if not rules:
        return text
    return f"{''.join(rest).rstrip()}\n\n{RULES_HEADING}\n" + "".join(f"- {rule}\n" for rule in dict.fromkeys(rules))


def _without_rules_section(prompt: str, own_lines: set[str]) -> tuple[str, list[str]]:
    """The prompt without its list of rules, and that list. What is the backstory's own text stays where it is."""
    sections = sections_of(prompt)
    section = next((each for each in reversed(sections) if each.key == RULES_KEY), None)
    if section is None:
        return prompt, []
    end = next((each.start for each in sections if each.start > section.start), len(prompt))
    lines = [line for line in prompt[section.body_start : end].splitlines() if line.strip()]
    if own_lines.issuperset(map(str.strip, [*prompt[section.start : section.body_start].splitlines(), *lines])):
        return prompt, []
    rules: list[str] = []
    for line in lines:
        if rules and line[0].isspace() and not LIST_MARKER.match(line):
            rules[-1] += f" {line.strip()}"
        else:
            rules.append(_unlisted(line))
    return _joined(prompt[: section.start], prompt[end:]), [rule for rule in rules if rule]


def _unlisted(line: str) -> str:
    marker = LIST_MARKER.match(line)
    return line[marker.end() if marker else 0 :].strip()


def _joined(*parts: str) -> str:
    return "\n\n".join(part.rstrip() for part in parts if part.strip()) + "\n"
