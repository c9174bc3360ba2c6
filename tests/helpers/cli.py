"""Runs `asi` as a real process."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Cli:
    folder: Path

    def start(self, *arguments, **options):
        command = [sys.executable, "-m", "agent_self_improvement", *map(str, arguments)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, cwd=self.folder, text=True, **pipes | options)

    def __call__(self, *arguments, status=0, typed=""):
        process = self.start(*arguments)
        out, err = process.communicate(typed, timeout=120)
        assert (process.returncode, "Traceback" in err) == (status, False), err
        return out, err

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options)[0])
