"""Each Python that a command starts runs this file as its `sitecustomize`. It may be old, and may not have `asi`.

An environment outside the agent's folder, such as Poetry's or conda's, is not copied. Its editable install would
import the user's own code and prompts, whichever version is under test.
"""

from __future__ import annotations

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location

FOLDER, COPY = "ASI_COPIED_FROM", "ASI_COPIED_TO"


class IntoTheCopy:
    """Asks the other finders, and takes what they find in the user's folder from the copy."""

    def __init__(self, folder: str, copy: str) -> None:
        self._folder, self._copy, self._finders = folder + os.sep, copy + os.sep, [*sys.meta_path]

    def moved(self, path: str) -> str:
        real = os.path.realpath(path) + os.sep
        if path.startswith(self._copy) or real.startswith(self._copy) or not real.startswith(self._folder):
            return path
        return os.path.normpath(self._copy + real[len(self._folder) :])

    def find_spec(self, name: str, path: list[str] | None = None, target: None = None) -> ModuleSpec | None:
        # A package's path has been moved already, so there is no need to search it twice.
        finders = [each for each in self._finders if path is None or each is not PathFinder]
        found = (each.find_spec(name, path, target) for each in finders if hasattr(each, "find_spec"))
        spec = next(filter(None, found), None)
        if spec is None:
            return None
        if spec.has_location and spec.origin and self.moved(spec.origin) != spec.origin:
            return spec_from_file_location(name, self.moved(spec.origin))
        places = list(spec.submodule_search_locations or ())
        if any(self.moved(each) != each for each in places):  # A package with no __init__.py.
            spec.submodule_search_locations = [*map(self.moved, places)]
            return spec
        return None  # So that a finder which was added later has its turn.


if __name__ == "sitecustomize":
    hook, here = IntoTheCopy(os.environ[FOLDER], os.environ[COPY]), __file__.rpartition(os.sep)[0]
    sys.path[:] = [hook.moved(each) for each in sys.path if each != here]
    sys.meta_path.insert(0, hook)  # type: ignore[arg-type]
    if PathFinder.find_spec(__name__):  # The environment has its own, which this one hides.
        del sys.modules[__name__]
        import_module(__name__)
