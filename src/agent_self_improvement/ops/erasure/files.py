"""Erases a user from the files that were written from the store. What a person wrote in them stays."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from agent_self_improvement._util.files import delete, replacing
from agent_self_improvement.consolidation.procedures import without_cues
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import CaseReader
from agent_self_improvement.contracts.records import reworded_json
from agent_self_improvement.evals.judging.rubric import DRAFT_MARK, OPENING
from agent_self_improvement.ops.erasure.footprint import Footprint
from agent_self_improvement.ops.exports import skill, version_files
from agent_self_improvement.ops.exports.outputs import Output
from agent_self_improvement.ops.exports.version_files import EXAMPLES, MANIFEST, MEMORY, SETTINGS
from agent_self_improvement.text.personal import without_keys
from agent_self_improvement.workflows.yaml_format import reworded_yaml


def edit(path: Path, change: Callable[[str], str], *, private: bool = True) -> Iterator[Path]:
    """Rewrites a file, and yields its path if it changed. Bytes that are not UTF-8 are preserved."""
    if not path.is_file():
        return
    try:
        old = path.read_bytes().decode(errors="surrogateescape")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check its permissions, and erase again.") from None
    if (new := change(old)) == old:
        return
    if new:
        with replacing(path, private=private) as partial:
            partial.write_bytes(new.encode(errors="surrogateescape"))
    else:
        delete(path)
    yield path


@dataclass(frozen=True)
class FileEraser:
    _found: Footprint

    def prompt(self, text: str) -> str:
        return self._found.in_shared_text.removed_from_document(text) or ("\n" if text else "")

    def rubric(self, text: str) -> str:
        """Returns the rubric without the user's words.

        Empty if no criterion is left, so the next job drafts another.
        """
        new = self._found.in_shared_text.removed_from_document(text)
        criteria = [line for line in new.splitlines() if line.strip() not in ("", OPENING) and DRAFT_MARK not in line]
        return new if criteria or new == text else ""

    def output(self, output: Output, reader: CaseReader) -> Iterator[Path]:
        match output.kind:
            case "report":
                yield from edit(output.path, self._found.in_reports.removed_from)
            case "skill":
                yield from edit(output.path, self._skill, private=False)
            case "cases":
                yield from self._cases(output.path, reader)
            case "version":
                yield from self._version(output.path)

    def _skill(self, text: str) -> str:
        listed = {skill.item(fact) for fact in self._found.facts if fact.kind in skill.HEADINGS}

        def section(old: str) -> str:
            kept = old.replace("\r\n", "\n")
            for item in listed:
                kept = kept.replace(item, "")
            kept = self._found.in_shared_text.removed_from_document(kept)
            return kept.replace("\n", "\r\n") if "\r\n" in old else kept

        return skill.OURS.sub(lambda found: section(found[0]), text)

    def _cases(self, path: Path, reader: CaseReader) -> Iterator[Path]:
        stamps, cases = {case.stamp for case in self._found.cases}, reader.read(path).cases
        kept = [it for it in cases if it.stamp not in stamps and not self._found.in_reports.is_in(it.asked)]
        if len(kept) < len(cases):
            reader.write(kept, path)  # Even with none, as that deletes their images.
            if not kept:
                delete(path)
            yield path

    def _version(self, folder: Path) -> Iterator[Path]:
        memory = list(edit(folder / MEMORY, lambda text: _rows(text, self._fact)))
        yield from memory
        yield from edit(folder / EXAMPLES, lambda text: _rows(text, self._example))
        yield from edit(folder / MANIFEST, lambda text: self._manifest(text, folder / MEMORY if memory else None))
        for path in [path for pattern in version_files.PATTERNS for path in folder.glob(pattern)]:
            if path.name in (MEMORY, EXAMPLES, MANIFEST, SETTINGS) or path.is_symlink():
                continue
            yield from edit(path, {".md": self.prompt, ".yaml": self._workflow}.get(path.suffix, self._code))
            if path.parent != folder and path.suffix != ".md":
                name, dot, suffixes = path.name.partition(".")
                path.rename(path.with_name(self._found.cleaner.code(name) + dot + suffixes))

    def _workflow(self, text: str) -> str:
        """Each value is cleaned as it is in the store. Then comes the rest, such as comments."""
        return self._code(reworded_yaml(text, self._code))

    def _code(self, text: str) -> str:
        if any(" ".join(each.split()) in " ".join(text.split()) for each in self._found.changes.habits):
            return without_cues(text)
        return self._found.cleaner.code(text)

    def _manifest(self, text: str, new_memory: Path | None) -> str:
        old = json.loads(text)
        new = {**old, "parts": {name: self._listed(part) for name, part in old.get("parts", {}).items()}}
        new["parts"] = {name: part for name, part in new["parts"].items() if part.get("text") != ""}
        if new_memory:  # Or the erasure would pass for an edit that was never imported.
            memory = new_memory.read_text(encoding="utf-8") if new_memory.exists() else ""
            new["marks"] = {**old.get("marks", {}), MEMORY: version_files.mark_of(memory)}
        return text if new == old else json.dumps(new, indent=2, ensure_ascii=False) + "\n"

    def _listed(self, part: dict[str, Any]) -> dict[str, Any]:
        wording = self._found.in_shared_text
        described = reworded_json(part, wording.removed_from_document, ["text"])
        cleaned: dict[str, Any] = reworded_json(described, self._found.cleaner.code, ["shape"])
        if "labels" in part:
            cleaned["labels"] = [label for label in part["labels"] if not wording.is_in(label)]
        return cleaned

    def _fact(self, row: dict[str, Any]) -> dict[str, Any] | None:
        said = row.get("key"), row.get("value"), row.get("user")
        is_theirs = row.get("user") == self._found.user or any(
            said == (without_keys(fact.key), without_keys(fact.value), fact.user) for fact in self._found.facts
        )
        is_repeated = row.get("source") == "agent" and self._found.in_shared_text.is_in(f"{said[0]} {said[1]}")
        return None if is_theirs or is_repeated else row

    def _example(self, row: dict[str, Any]) -> dict[str, Any] | None:
        """Returns the example without the user's words, or None to drop it. One with no id is the operator's own."""
        found = self._found
        if row.get("id") and (row["id"] in found.cleaner.cases or found.in_reports.is_in(str(row.get("input")))):
            return None
        cleaned: dict[str, Any] = reworded_json(row, found.in_shared_text.removed_from, ["working"])
        return cleaned


def _rows(text: str, change: Callable[[dict[str, Any]], dict[str, Any] | None]) -> str:
    kept = []
    for line in text.split("\n"):
        try:
            row = from_json(line)
        except ValueError:
            row = None
        if not isinstance(row, dict) or (new := change(row)) == row:
            kept.append(line)
        elif new:
            kept.append(json.dumps(new, ensure_ascii=False))
    return "\n".join(kept)
