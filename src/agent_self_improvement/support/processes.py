"""Tells whether the process that held a run is still there, so that nobody waits out a dead one's lease."""

import os
import socket
from functools import cache

import psutil

CLOCK_SLACK_SECONDS = 2


class LocalProcesses:
    def name(self) -> str:
        return _name(os.getpid())

    def has_ended(self, name: str) -> bool:
        host, pid, started = name.rsplit("/", 2)
        if name == self.name() or host != socket.gethostname():
            return False
        try:
            process = psutil.Process(int(pid))
            is_another = abs(process.create_time() - float(started)) > CLOCK_SLACK_SECONDS
            return is_another or process.status() == psutil.STATUS_ZOMBIE
        except psutil.Error as error:
            return isinstance(error, psutil.NoSuchProcess)


@cache
def _name(pid: int) -> str:
    """The start time tells a process from a later one with the same id."""
    return f"{socket.gethostname()}/{pid}/{psutil.Process(pid).create_time():.2f}"
