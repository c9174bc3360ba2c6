"""Stands in for a Python process that `warm_commands` forks: it passes on its streams, signals and exit status."""

import json
import os
import signal
import socket
import sys

if __name__ == "__main__":
    address, *arguments = sys.argv[1:]
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(address)
        socket.send_fds(link, [b"\n"], [0, 1, 2])
        link.sendall(f"{json.dumps([arguments, os.path.realpath('.'), {**os.environ}])}\n".encode())
        pid = int((replies := link.makefile()).readline())
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: os.kill(pid, number))
        status = int(replies.readline())
    sys.exit(status if status >= 0 else 128 - status)
