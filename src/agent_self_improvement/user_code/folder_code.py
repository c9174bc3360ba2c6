"""Imports what `asi.toml` names as `module:name`, from the agent's folder first."""

import hashlib
import importlib
import importlib.util
import re
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import FileFinder, PathFinder
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from agent_self_improvement._util import loop
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.text.formatting import shorten

_IMPORTED = re.compile(r"^\s*(?:from|import)\s+(\w+)", re.MULTILINE)
_LOADING: dict[str, threading.RLock] = {}
"""By module name. As with `import`, a thread waits for a module that another is still running."""


@dataclass(frozen=True)
class FolderCode:
    folder: Path

    def find(self, reference: str) -> object:
        module, name = self._module(reference), reference.partition(":")[2]
        try:
            return attrgetter(name)(module)
        except AttributeError:
            place = module.__file__ or module.__name__
            raise InputError(f"{place} does not define {name!r}. Correct {reference}.") from None

    def load(self, reference: str) -> Callable[..., Any]:
        if not callable(function := self.find(reference)):
            raise InputError(f"{reference} is not a function. Name one, such as tools:refund.")
        return function

    def fingerprint(self, references: Sequence[str]) -> str:
        if not references:
            return ""
        return digest(sorted(references), sorted(digest(file.read_bytes().hex()) for file in self._files(references)))

    def scripts(self, words: Collection[str]) -> dict[str, str]:
        """A digest of each file that a word of a command line names."""
        found = {}
        for word in sorted(words):
            with suppress(OSError):
                if (path := self.folder / word).is_file():
                    with path.open("rb") as file:
                        found[word] = hashlib.file_digest(file, "sha256").hexdigest()
        return found

    def source(self, references: Sequence[str]) -> str:
        return "\n".join(file.read_text("utf-8", "replace") for file in self._files(references))

    def _files(self, references: Sequence[str]) -> set[Path]:
        """The named modules' packages, and the Python in the agent's folder, which they may import."""
        files = {file for reference in references for file in _package_of(self._module(reference))}
        return files | _sources(self.folder)

    def _module(self, reference: str) -> ModuleType:
        name, _, function = reference.partition(":")
        name = name.removesuffix(".py")
        if not name or not function:
            raise InputError(f"{reference!r} names no code. Write it as module:name, such as tools:refund.")
        try:
            with loop.importing(name):
                return self._import(name)
        except (Exception, SystemExit) as error:
            if isinstance(error, InputError) and error.code == "runs_on_import":
                raise
            if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
                raise InputError(
                    f"There is no module {name!r} for {reference}. Put {name}.py in {self.folder}."
                ) from None
            raise InputError(
                f"Importing {name} for {reference} failed: {shorten(repr(error), 200)}. Fix that module."
            ) from error

    def _import(self, name: str) -> ModuleType:
        if str(self.folder) not in sys.path:
            sys.path.insert(0, str(self.folder))
        self._notice_new_files()
        top, dot, rest = name.partition(".")
        with _LOADING.setdefault(top, threading.RLock()):
            here, loaded = PathFinder.find_spec(top, [str(self.folder)]), sys.modules.get(top)
            if here and here.origin and getattr(loaded, "__file__", None) != here.origin:
                # Another agent in this process may have a `tools.py` too.
                top = f"{top}_{digest(here.origin)[:8]}" if loaded else top
                if top not in sys.modules:
                    _execute(top, here.origin)
        return importlib.import_module(f"{top}{dot}{rest}")

    def _notice_new_files(self) -> None:
        """`importlib.invalidate_caches` can fail while another thread imports."""
        for path, finder in sys.path_importer_cache.copy().items():
            if isinstance(finder, FileFinder) and path.startswith(str(self.folder)):
                finder.invalidate_caches()


def _execute(name: str, file: str) -> None:
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise


def _package_of(module: ModuleType) -> Iterator[Path]:
    if module.__file__:
        yield Path(module.__file__)
    for folder in getattr(sys.modules.get(module.__name__.partition(".")[0]), "__path__", ()):
        yield from (file for file in Path(folder).rglob("*.py") if file.is_file())


def _sources(folder: Path) -> set[Path]:
    """A subfolder with no `__init__.py` counts when it is imported, as it may otherwise be a virtual environment."""
    packages = {marker.parent.name for marker in folder.glob("*/__init__.py")}
    found: set[Path] = set()
    new = {*folder.glob("*.py")}
    while True:
        new |= {file for name in packages for file in (folder / name).rglob("*.py")}
        if not (new := {file for file in new - found if file.is_file()}):
            return found
        found |= new
        packages = {name for file in new for name in _IMPORTED.findall(file.read_text("utf-8", "replace"))}
