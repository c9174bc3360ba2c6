"""Reads the files that a case brings for a command to work on. They become part of the case."""

import json
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from pydantic import JsonValue

from agent_self_improvement._util.files import require_inside
from agent_self_improvement.contracts.cases import Case, CaseContent
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.text.formatting import as_text, shorten
from agent_self_improvement.workspaces.snapshot import DEPENDENCIES, LEFT_OUT

MOST_BYTES = 5_000_000
FILES_VARIABLE = "files"
"""The variable in which a case brings its own files, as texts by path."""


def files_of(case: Case) -> dict[str, str]:
    """Only the operator's cases bring files. An end user's variables could otherwise replace the agent's code."""
    given = case.variables.get(FILES_VARIABLE)
    if case.label or not isinstance(given, dict):
        return {}
    return {path: as_text(content) for path, content in given.items()}


def with_files(case: CaseContent, beside: Path | None) -> CaseContent:
    """`files` is texts by path, or the path of a folder or a file. That starts at `beside`, the case file's folder."""
    given = case.variables.get(FILES_VARIABLE)
    if given is None or given == "":
        return case
    try:
        files = _as_texts(given, beside)
        for path in files:
            require_inside(path)
            if clash := next((str(it) for it in PurePosixPath(path).parents if str(it) in files), None):
                raise _unusable(f"{clash} is both a file and a folder. Rename one")
    except InputError as error:
        raise error.at(f"The files of the case {shorten(case.input, 60)!r}") from None
    return case.model_copy(update={"variables": {**case.variables, FILES_VARIABLE: files}})


def _as_texts(given: JsonValue, beside: Path | None) -> dict[str, JsonValue]:
    if isinstance(given, str) and given.lstrip().startswith("{"):
        try:
            given = json.loads(given)
        except (ValueError, RecursionError):
            raise _unusable("that is not valid JSON. Correct it") from None
    if isinstance(given, dict):
        return given
    if not isinstance(given, str) or beside is None:
        raise _unusable('give them as {"path": "text"}. A file of cases may also name a folder beside it')
    return dict(_read(beside.resolve(), given.strip()))


def _read(beside: Path, name: str) -> Iterator[tuple[str, str]]:
    top, size = beside / name, 0
    for file in _files_in(top) if top.is_dir() else [top]:
        if not file.resolve().is_relative_to(beside):
            raise InputError(f"{file} leads outside {beside}. Put the file itself there.", code="path_outside_folder")
        if not file.is_file():
            raise InputError(f"there is no file or folder {file}. Correct the path.", code="missing_file")
        if (size := size + file.stat().st_size) > MOST_BYTES:
            raise _unusable(f"{top} is over {MOST_BYTES // 10**6} MB. Keep what cases share in the agent's folder")
        yield file.relative_to(top).as_posix() if top.is_dir() else file.name, _text_of(file)


def _files_in(top: Path) -> Iterator[Path]:
    for place, folders, names in os.walk(top):
        folders[:] = sorted({*folders} - LEFT_OUT - DEPENDENCIES)
        links = (name for name in folders if Path(place, name).is_symlink())
        yield from (Path(place, name) for name in sorted({*names, *links} - LEFT_OUT))


def _text_of(file: Path) -> str:
    try:
        if "\0" not in (text := file.read_bytes().decode()):
            return text
    except UnicodeError:
        pass
    except OSError as error:
        raise _unusable(f"{file} cannot be read ({error.strerror}). Check its permissions") from None
    raise InputError(
        f"{file} is binary, and a case holds only text. Keep it in the agent's folder, which every case gets.",
        code="binary_file",
    )


def _unusable(fault: str) -> InputError:
    return InputError(f"{fault}.", code="invalid_case_files")
