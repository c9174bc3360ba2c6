"""A backstory's sections, which are its Markdown headings. Locks rest on this, so no profile can replace it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from agent_self_improvement.contracts.artifacts import RULES_HEADING
from agent_self_improvement.text.words import bare

LIST_MARKER = re.compile(r" *(?:[-*+]|\d{1,9}[.)]) +")

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_HASHES = re.compile(r" {0,3}(#{1,6})(?: (.*))?")
_UNDERLINE = re.compile(r" {0,3}(=+|-+)")
_NO_TITLE = re.compile(r"    | *>|[-*_ ]*$")
_FENCE = re.compile(r" {0,3}(`{3,}(?=[^`]*$)|~{3,})")
_INLINE_CODE = re.compile(r"`[^`]*`")
_MARK = re.compile(r"<!--\s*locked\s*-->|\[locked\]", re.IGNORECASE)
_DECORATION = re.compile(r"<!--.*?(?:-->|$)|\[locked\]", re.IGNORECASE)
_CLOSING_HASHES = re.compile(r"(?:^| )#+$")


@dataclass(frozen=True)
class Section:
    title: str
    level: int
    marked: bool
    """Its heading carries a lock mark."""
    start: int
    body_start: int
    end: int
    """Offsets into the text. A section runs on through its subsections."""

    @property
    def key(self) -> str:
        return section_key(self.title)


def section_key(title: str) -> str:
    """The same for two spellings of one heading."""
    return bare(_DECORATION.sub("", title).replace("`", ""))


RULES_KEY = section_key(RULES_HEADING)


def sections_of(text: str) -> list[Section]:
    """In the order of their headings. The learned rules that end a prompt are nobody's subsection."""
    sections = list(_headings(text))
    unfinished: list[int] = []
    for position, section in enumerate(sections):
        level = 0 if position == len(sections) - 1 and section.key == RULES_KEY else section.level
        while unfinished and sections[unfinished[-1]].level >= level:
            ended = unfinished.pop()
            sections[ended] = replace(sections[ended], end=section.start)
        unfinished.append(position)
    return sections


def _headings(text: str) -> Iterator[Section]:
    blocks, above, above_start = _Blocks(), "", 0
    for found in _LINE.finditer(text):
        line = blocks.visible(found[0].rstrip().expandtabs(4))
        if hashes := _HASHES.fullmatch(line):
            yield _section(hashes[2] or "", len(hashes[1]), found.start(), found.end(), len(text))
            line = ""
        elif above and (underline := _UNDERLINE.fullmatch(line)):
            yield _section(above, 1 if "=" in underline[1] else 2, above_start, found.end(), len(text))
            line = ""
        could_be_title = not (blocks.margins or _NO_TITLE.match(line) or line.lstrip().startswith("<!--"))
        above, above_start = line if could_be_title else "", found.start()


def _section(heading: str, level: int, start: int, body_start: int, end: int) -> Section:
    title = _CLOSING_HASHES.sub("", _DECORATION.sub("", heading).strip()).strip()
    return Section(title, level, bool(_MARK.search(heading)), start, body_start, end)


class _Blocks:
    """Follows the code fences and comments, line by line, and the list items that a fence may be inside."""

    def __init__(self) -> None:
        self.margins: list[int] = []
        self._fence = ""
        self._in_comment = False

    def visible(self, line: str) -> str:
        """The line, or nothing if it belongs to a fence or starts inside a comment."""
        while line and self.margins and len(line) - len(line.lstrip(" ")) < self.margins[-1]:
            self.margins.pop()
            self._fence = ""
        if self._in_comment:
            self._in_comment = "-->" not in line or _opens_comment(line)
        elif self._fence:
            inner = self._within_item(line)
            if _FENCE.fullmatch(inner) and self._fence in inner:
                self._fence = ""
        else:
            if (item := LIST_MARKER.match(line)) and line.strip("-* "):
                self.margins.append(item.end())
            if not (fence := _FENCE.match(self._within_item(line))):
                self._in_comment = _opens_comment(line)
                return line
            self._fence = fence[1]
        return ""

    def _within_item(self, line: str) -> str:
        return line[self.margins[-1] :] if self.margins else line


def _opens_comment(line: str) -> bool:
    """Even from the middle of a line, where Markdown would not carry it on: a model may well read it so."""
    prose = _INLINE_CODE.sub("", line)
    return prose.rfind("<!--") > prose.rfind("-->")
