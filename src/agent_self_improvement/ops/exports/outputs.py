"""Tracks the files that were written from an agent's store, so that erasure can find them."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from agent_self_improvement._util.files import SMALL_FILE_BYTES, append_line, restrict
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.ops.exports import archive, skill
from agent_self_improvement.ops.exports.version_files import BACKSTORY, MANIFEST, PATTERNS

Kind = Literal["report", "skill", "cases", "version", "store", "database"]

PASSED_OVER = ("node_modules", "site-packages", "__pycache__", ".git")
_REPORT = re.compile(
    r"<title>[^<]*: prop_\w+</title>|^Baseline: version \d+ · Candidate: "
    r"|\A## (?:Version \d+|The edited .+|(?:Passed|Failed)(?=: \d+ fixed and )): "
    r'|<testsuite name="asi (?:version|against) ',
    re.MULTILINE,
)


@dataclass(frozen=True)
class Output:
    kind: Kind
    path: Path


@dataclass(frozen=True)
class Outputs:
    _folder: Path
    _list: Path | None
    """None for an exported version, which writes nothing of its own."""
    _prepare: Callable[[], object]
    """Makes the list's folder."""
    _store_in_use: Callable[[], str]

    def add(self, kind: Kind, path: Path) -> None:
        """Records a file.

        A path inside the folder is kept relative, so that a copy never edits the original's files.
        """
        if self._list and (output := Output(kind, path.resolve())) not in self._listed():
            inside = output.path.is_relative_to(self._folder)
            self._prepare()
            append_line(
                self._list, json.dumps([kind, str(output.path.relative_to(self._folder) if inside else output.path)])
            )

    def all(self) -> list[Output]:
        """Returns the recorded files, and any in the folder that their content identifies, such as moved ones."""
        found = {each.path: each for each in (*self._listed(), *self._recognised()) if each.path.exists()}
        return [each for each in found.values() if self._is_still(each)]

    def holding_cases(self) -> set[str]:
        """The recorded files in the agent's folder that may hold expected answers, by their paths from there."""
        listed = (it.path for it in self._listed() if it.kind in ("report", "cases", "store", "database"))
        inside = (path for path in listed if path.is_relative_to(self._folder))
        return {path.relative_to(self._folder).as_posix() for path in inside}

    def _is_still(self, output: Output) -> bool:
        """Whether the path is still that output: a name may have been reused, or an old database be in use again."""
        if output.kind == "database":
            return not unquote(self._store_in_use()).endswith(output.path.as_posix())
        return output.kind != "store" or archive.is_one(output.path)

    def adopt(self, others: Iterable[Path]) -> None:
        """Makes older outputs and `others` readable only by their owner. Runs once, when the folder has no list yet."""
        if not self._list or self._list.exists():
            return
        with suppress(InputError):  # The folder may be read-only.
            self._prepare()
            outputs = [each.path for each in self.all() if each.kind != "skill"]  # That is in a file of the operator's.
            within = [path for folder in outputs if folder.is_dir() for it in PATTERNS for path in folder.glob(it)]
            for path in (*others, *self._list.parent.iterdir(), *outputs, *within):
                restrict(path)
            append_line(self._list, "")

    def _listed(self) -> list[Output]:
        found = []
        for line in self._list.read_text().splitlines() if self._list and self._list.is_file() else ():
            with suppress(ValueError):  # A crash may have cut it short.
                kind, path = json.loads(line)
                found.append(Output(kind, self._folder / path))
        return found

    def _recognised(self) -> Iterator[Output]:
        if self._list and (own := self._list.with_name("store.db")).is_file():
            yield Output("database", own)
        for place, folders, names in os.walk(self._folder):
            here = Path(place)
            folders[:] = [name for name in folders if name not in PASSED_OVER and not (here / name / ".asi").is_dir()]
            if here != self._folder and {MANIFEST, BACKSTORY} <= {*names}:
                yield Output("version", here)
            for path in (here / name for name in names):
                with suppress(OSError):
                    if path.is_file() and not path.is_symlink() and (kind := _kind_of(path)):
                        yield Output(kind, path)


def _kind_of(path: Path) -> Kind | None:
    if path.suffix.lower() in (".html", ".htm", ".md", ".markdown", ".xml"):
        with path.open(encoding="utf-8", errors="replace") as file:
            text = file.read(SMALL_FILE_BYTES)
        return "skill" if skill.BEGIN in text else "report" if _REPORT.search(text) else None
    return "store" if path.suffix in (".gz", ".jsonl", ".json") and archive.is_one(path) else None
