"""Real Python processes that start at once, as they are forked from a server that has the slow imports done."""

import atexit
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

WARM = multiprocessing.get_context("forkserver")
WARM.set_forkserver_preload(["tests.helpers.preload"])


def _become_python(arguments, folder, environment, streams):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A suite that runs in the background ignores it.
    for number, stream in enumerate(streams):
        os.dup2(stream.fileno(), number)
        stream.close()
    sys.stdin = os.fdopen(0, closefd=False)
    sys.stdout = stdout = os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)
    try:
        _run(*arguments)
    finally:  # As the interpreter does at its exit, which a forked process skips.
        threading._shutdown()
        atexit._run_exitfuncs()
        stdout.flush()


def _run(first, *rest):
    sys.argv = [*rest] if first in ("-m", "-c") else [first, *rest]
    if first == "-m":
        runpy.run_module(rest[0], run_name="__main__")
    elif first == "-c":
        sys.path.insert(0, "")
        exec(rest[0], {"__name__": "__main__"})
    else:
        sys.path.insert(0, str(Path(first).parent))
        runpy.run_path(first, run_name="__main__")


def fork_python(arguments, folder, environment, descriptors):
    """The process gets the three descriptors as its standard streams, and they are closed here."""
    streams = [*map(Connection, descriptors)]
    (process := WARM.Process(target=_become_python, args=(arguments, folder, environment, streams))).start()
    for stream in streams:
        stream.close()
    return process


class Forked:
    """Like `subprocess.Popen([sys.executable, *arguments], text=True)`, with a pipe for each stream not given."""

    def __init__(self, *arguments, cwd=".", stdout=None, stderr=None):
        (stdin, to_stdin), (from_stdout, output), (from_stderr, errors) = os.pipe(), os.pipe(), os.pipe()
        for given, pipe in ((stdout, output), (stderr, errors)):
            if given:
                os.dup2(given.fileno(), pipe, inheritable=False)
        self.stdin, self.stdout, self.stderr = os.fdopen(to_stdin, "w"), os.fdopen(from_stdout), os.fdopen(from_stderr)
        self.args = [*map(str, arguments)]
        self._process = fork_python(self.args, Path(cwd).resolve(), {**os.environ}, (stdin, output, errors))
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate

    @property
    def returncode(self):
        return self._process.exitcode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            self.kill()
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def communicate(self, typed="", timeout=120):
        with ThreadPoolExecutor(2) as readers:
            texts = readers.map(_read_all, (self.stdout, self.stderr))
            with suppress(BrokenPipeError):
                if typed:
                    self.stdin.write(typed)
                self.stdin.close()
            self.wait(timeout)
            return tuple(texts)


def _read_all(stream):
    if stream.closed:
        return ""
    with stream:
        return stream.read()


def python(*arguments, cwd="."):
    """Gives what it printed."""
    out, err = (process := Forked(*arguments, cwd=cwd)).communicate(timeout=600)
    assert process.returncode == 0, out + err
    return out
