"""A proposal's changes to the prompt files, as a patch for `git apply`."""

import re
from collections.abc import Iterator
from difflib import unified_diff

from agent_self_improvement.contracts.components.reporting import FileEdit, Report
from agent_self_improvement.contracts.errors import InputError

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
"""To git only a newline ends a line, and a carriage return is part of the text."""


class PatchRenderer:
    def render(self, report: Report) -> str:
        if not report.files:
            raise InputError(
                f"{report.proposal.id} changes no file, so it has no patch. Write its report as .md or .html.",
                code="no_file_changed",
            )
        return "".join(line for edit in report.files for line in _lines(edit))


def _lines(edit: FileEdit) -> Iterator[str]:
    old, new = (_quoted(f"{side}/{edit.path}") for side in "ab")
    yield f"diff --git {old} {new}\n"
    if edit.before is None:
        yield "new file mode 100644\n"
    before, after = _LINE.findall(edit.before or ""), _LINE.findall(edit.after)
    for line in unified_diff(before, after, "/dev/null" if edit.before is None else old, new):
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _quoted(path: str) -> str:
    escaped = re.sub(r'["\\\x00-\x1f]', lambda found: f"\\{ord(found[0]):03o}", path)
    return f'"{escaped}"' if escaped != path or " " in path else path
