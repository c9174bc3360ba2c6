"""Runs `asi` as a real process.

One that is only waited for is forked from a server that has the slow imports done, which saves the suite minutes.
"""

import atexit
import json
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

WARM = multiprocessing.get_context("forkserver")
WARM.set_forkserver_preload(["tests.helpers.preload"])


def _become_asi(arguments, folder, environment, streams):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, (name, mode) in enumerate((("stdin", "r"), ("stdout", "w"), ("stderr", "w"))):
        with Path(streams, name).open(mode) as file:
            os.dup2(file.fileno(), number)
    sys.stdin, sys.argv = os.fdopen(0, closefd=False), ["asi", *arguments]
    try:
        runpy.run_module("agent_self_improvement", run_name="__main__")
    finally:
        atexit._run_exitfuncs()  # A forked process would skip them.


@dataclass
class Cli:
    folder: Path

    def start(self, *arguments, **options):
        command = [sys.executable, "-m", "agent_self_improvement", *map(str, arguments)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, cwd=self.folder, text=True, **pipes | options)

    def __call__(self, *arguments, status=0, typed=""):
        with tempfile.TemporaryDirectory() as streams:
            Path(streams, "stdin").write_text(typed)
            process = WARM.Process(
                target=_become_asi, args=([*map(str, arguments)], self.folder, {**os.environ}, streams)
            )
            process.start()
            process.join(120)
            process.kill()
            out, err = (Path(streams, name).read_text() for name in ("stdout", "stderr"))
        assert (process.exitcode, "Traceback" in err) == (status, False), err
        return out, err

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options)[0])
