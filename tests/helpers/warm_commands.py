"""`asi` and `python` for a shell script. Each is still a process of its own, but has the slow imports done."""

import json
import shlex
import socket
import sys
import tempfile
import threading
from contextlib import contextmanager
from multiprocessing.connection import wait
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer

from tests.helpers import warm_command
from tests.helpers.forked import fork_python

COMMANDS = {"asi": ["-m", "agent_self_improvement"], "python": []}


class _Handler(StreamRequestHandler):
    def handle(self):
        streams = socket.recv_fds(self.connection, 1, 3)[1]
        asked = json.loads(self.rfile.readline())
        with self.server.turn:  # To start a process reads the exit status of the others, which can be read only once.
            self.server.started.append(process := fork_python(*asked, streams))
        self.wfile.write(f"{process.pid}\n".encode())
        wait([process.sentinel])
        with self.server.turn:
            process.join()
        self.wfile.write(f"{process.exitcode}\n".encode())


@contextmanager
def warm_commands():
    """Gives the folder to put first on PATH."""
    with tempfile.TemporaryDirectory() as folder, ThreadingUnixStreamServer(f"{folder}/socket", _Handler) as server:
        server.turn, server.started = threading.Lock(), []
        for name, arguments in COMMANDS.items():
            command = shlex.join([sys.executable, "-IS", warm_command.__file__, server.server_address, *arguments])
            (file := Path(folder, name)).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            file.chmod(0o700)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield folder
        finally:
            server.shutdown()
            for process in server.started:
                process.kill()
