"""Runs `asi` as a real process."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.helpers.forked import Forked


@dataclass
class Cli:
    folder: Path

    def start(self, *arguments, **options):
        """In a new interpreter, which takes seconds. For where its start or its exit matters."""
        command = [sys.executable, "-m", "agent_self_improvement", *map(str, arguments)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, cwd=self.folder, text=True, **pipes | options)

    def fork(self, *arguments, **options):
        return Forked("-m", "agent_self_improvement", *arguments, cwd=self.folder, **options)

    def __call__(self, *arguments, status=0, typed=""):
        out, err = (process := self.fork(*arguments)).communicate(typed)
        assert (process.returncode, "Traceback" in err) == (status, False), err
        return out, err

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options)[0])
