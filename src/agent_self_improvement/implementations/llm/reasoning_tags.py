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
        tags = [*re.finditer(re.escape(TAGS[opening]), text)]
        end = next((tag for tag in tags if not _is_mentioned(tag)), tags[-1] if tags else None)
        if end is None:
            return ""
    elif (end := _lone_closing(text)) is None:
        return text
    rest = text[end.end() :].lstrip()
    return answer_in(rest) if _opening(rest) or _CLOSING.match(rest) else rest


def lacks_opening(text: str) -> bool:
    return not _opening(text) and _lone_closing(text) is not None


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
        if not (is_paired or in_json_string or in_code_block or _is_mentioned(tag)):
            return tag
        start = tag.end()
    return None


def _is_mentioned(tag: re.Match[str]) -> bool:
    """Whether the tag is in quotes, or is a word in a sentence."""
    before, after = tag.string[max(0, tag.start() - 2) : tag.start()], tag.string[tag.end() :]
    is_quoted = bool(before) and before[-1] + after[:1] in ("``", '""', "''", "“”", "()")
    return is_quoted or bool(re.fullmatch(r"[\w,:] ", before) and not re.match(r" *\n\s*\S", after))
