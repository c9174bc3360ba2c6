"""Loads the functions that `asi.toml` names as `module:function`, from the agent's folder first."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from agent_self_improvement.contracts.entry import EntryCall, Pinned, pinned
from agent_self_improvement.contracts.errors import InputError, SetupError
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.text import shorten
from agent_self_improvement.support.calling import call_user_code


@dataclass(frozen=True)
class FolderCode:
    folder: Path

    def load(self, reference: str) -> Callable[..., Any]:
        module, name = self._module(reference), reference.partition(":")[2]
        function: object = module
        for part in name.split("."):
            function = getattr(function, part, None)
        if not callable(function):
            raise InputError(f"{module.__file__ or module.__name__} has no function {name!r}. Correct {reference}.")
        return function

    def fingerprint(self, references: Sequence[str]) -> str:
        """Covers the named modules, and all the Python in the agent's folder, which they may import."""
        if not references:
            return ""
        files = {Path(file) for reference in references if (file := self._module(reference).__file__)}
        return digest(
            sorted(references), sorted(digest(file.read_bytes().hex()) for file in {*files, *_sources(self.folder)})
        )

    def _module(self, reference: str) -> ModuleType:
        name, _, function = reference.partition(":")
        name = name.removesuffix(".py")
        if not name or not function:
            raise InputError(
                f"{reference!r} does not name a function. Write it as module:function, such as tools:refund."
            )
        try:
            return self._import(name)
        except (Exception, SystemExit) as error:
            if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
                raise InputError(
                    f"There is no module {name!r} for {reference}. Put {name}.py in {self.folder}."
                ) from None
            raise InputError(
                f"Importing {name} for {reference} failed: {shorten(repr(error), 200)}. Mend that module."
            ) from error

    def _import(self, name: str) -> ModuleType:
        if str(self.folder) not in sys.path:
            sys.path.insert(0, str(self.folder))
        importlib.invalidate_caches()
        top, dot, rest = name.partition(".")
        here, loaded = PathFinder.find_spec(top, [str(self.folder)]), sys.modules.get(top)
        if here and here.origin and getattr(loaded, "__file__", None) != here.origin:
            # Another agent in this process may have a `tools.py` too.
            top = f"{top}_{digest(here.origin)[:8]}" if loaded else top
            if top not in sys.modules:
                _execute(top, here.origin)
        return importlib.import_module(f"{top}{dot}{rest}")


def entry_parameters(function: Callable[..., Any]) -> tuple[str, list[str]]:
    """The name of the input, and those of the other arguments that can be given by name."""
    name = getattr(function, "__name__", "The function")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise InputError(f"{name} streams its answer. Wrap a function that joins the pieces, and returns the whole.")
    found = [it for it in inspect.signature(function).parameters.values() if it.name not in ("self", "cls")]
    if not found or found[0].kind in (found[0].KEYWORD_ONLY, found[0].VAR_KEYWORD):
        raise InputError(f"{name} must take the input as its first argument.")
    return found[0].name, [it.name for it in found[1:] if it.kind in (it.POSITIONAL_OR_KEYWORD, it.KEYWORD_ONLY)]


def as_entry(function: Callable[..., Any]) -> EntryCall:
    """A run's variables, its user and its session go to the function's arguments of those names."""
    _, others = entry_parameters(function)
    parameters = inspect.signature(function).parameters

    async def call(run: Run, view: Pinned) -> object:
        needed = {name for name in others if parameters[name].default is inspect.Parameter.empty}
        who = {name: value for name in ("user", "session") if (value := getattr(run, name)) or name in needed}
        given = {name: value for name, value in {**run.variables, **who}.items() if name in others}
        if lacking := sorted(needed - given.keys()):
            raise SetupError(
                f"Your function needs {', '.join(lacking)}. Give each as a variable (--var, or a column of the case "
                "file), or give it a default."
            )
        token = pinned.set(view)
        try:
            return await call_user_code(function, run.input, **given)
        finally:
            pinned.reset(token)

    return call


def _execute(name: str, file: str) -> None:
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise


def _sources(folder: Path) -> Iterator[Path]:
    yield from (file for file in folder.glob("*.py") if file.is_file())
    for marker in folder.glob("*/__init__.py"):
        yield from marker.parent.rglob("*.py")
