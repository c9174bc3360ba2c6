"""Edits to a tracked file that leave every other byte as it was, so that its diff in git is small."""

import re
from difflib import SequenceMatcher

from agent_self_improvement.prompts.locks import Locks
from agent_self_improvement.prompts.sections import LIST_MARKER
from agent_self_improvement.text.front_matter import split_front_matter

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_BULLET = re.compile(r"[-*+] ")


def with_body(text: str, body: str) -> str:
    """The file with this body, which has plain line ends. A line that stays keeps its own, and a new one the usual."""
    head, old_body = split_front_matter(text)
    line_end = "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"
    old, new = _LINE.findall(old_body), _LINE.findall(body)
    written = [line.replace("\n", line_end) for line in new]
    plain = [line.replace("\r\n", "\n") for line in old]
    for start, new_start, size in SequenceMatcher(None, plain, new, autojunk=False).get_matching_blocks():
        written[new_start : new_start + size] = old[start : start + size]
    is_unfinished = head.removeprefix("\ufeff") and not head.endswith("\n") and body
    return head + (line_end if is_unfinished else "") + "".join(written)


def with_line(body: str, line: str, locks: Locks) -> str:
    """Adds a line at the end, or before the locked sections that are there. After a list, it is one more item."""
    if not (line := line.strip()) or line in (each.strip("-*+ ") for each in body.splitlines()):
        return body
    end = len(body)
    for section in reversed(locks.covering(body)):
        end = section.start if section.end >= end else end
    if not (before := body[:end].rstrip("\n")):
        return f"{line}\n{body}"
    bullet = _BULLET.match(before.rpartition("\n")[2])
    if line.startswith("#") or not (bullet or LIST_MARKER.match(line)):
        line = f"\n{line}"  # A heading or a paragraph of its own.
    elif bullet and not LIST_MARKER.match(line):
        line = bullet[0] + line
    return f"{before}\n{line}{body[len(before) :]}"
