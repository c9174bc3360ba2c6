"""Tells the reasoning that a model writes into its text from the answer that follows it."""

import re

TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
_OPENING = {closing: opening for opening, closing in TAGS.items()}
_CLOSING = re.compile("|".join(map(re.escape, _OPENING)))
_QUOTES = "`\"'"


def answer_in(text: str) -> str:
    """Reasoning comes first. Its opening tag may be missing, as some chat templates put that in the prompt."""
    if opening := _opening(text):
        end = next((tag for tag in re.finditer(re.escape(TAGS[opening]), text) if not _is_quoted(tag)), None)
        if end is None:
            return ""
    elif (end := _lone_closing(text)) is None:
        return text
    rest = text[end.end() :].lstrip()
    return answer_in(rest) if _opening(rest) or _CLOSING.match(rest) else rest


def lacks_opening(text: str) -> bool:
    return not _opening(text) and _lone_closing(text) is not None


def has_opening(text: str) -> bool:
    return _opening(text) is not None


def closes_within(text: str, last_characters: int) -> bool:
    return _CLOSING.search(text, len(text) - last_characters - max(map(len, _OPENING))) is not None


def may_become_opening(text: str) -> bool:
    return any(opening.startswith(text.lstrip()) for opening in TAGS)


def _opening(text: str) -> str | None:
    return next(filter(text.lstrip().startswith, TAGS), None)


def _lone_closing(text: str) -> re.Match[str] | None:
    start = 0
    for tag in _CLOSING.finditer(text):
        before = text[: tag.start()]
        # An opening tag with a space or a quote after it is only being spoken of.
        is_paired = re.search(f"{re.escape(_OPENING[tag[0]])}(?![ {_QUOTES}])", before[start:])
        in_json_string = before.lstrip().startswith(("{", "[")) and before.replace('\\"', "").count('"') % 2
        in_code_block = before.count("```") % 2
        if not (is_paired or in_json_string or in_code_block or _is_quoted(tag) or _is_in_a_sentence(tag)):
            return tag
        start = tag.end()
    return None


def _is_quoted(tag: re.Match[str]) -> bool:
    return tag.string[: tag.start()][-1:] + tag.string[tag.end() :][:1] in ("``", '""', "''", "“”", "()")


def _is_in_a_sentence(tag: re.Match[str]) -> bool:
    """It follows a word, and no new line of text follows it."""
    before, after = tag.string[: tag.start()][-2:], tag.string[tag.end() :]
    return bool(re.fullmatch(r"[\w,:] ", before)) and not re.match(r" *\n\s*\S", after)
