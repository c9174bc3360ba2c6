"""Tells whether the process that held a run is still there, so that nobody waits out a dead one's lease."""

import os
import socket
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path

import psutil

OUR_OWN_ACCESS = ("ASI_DATABASE_", "ASI_TOKEN", "PGPASSWORD")
"""Variables that start like this are kept from the user's tests and commands."""
CLOCK_SLACK_SECONDS = 2
BOOT_ID, PID_NAMESPACE = Path("/proc/sys/kernel/random/boot_id"), Path("/proc/self/ns/pid")


class LocalProcesses:
    def name(self) -> str:
        return _name(os.getpid())

    def has_ended(self, name: str) -> bool:
        host, pid, started = name.rsplit("/", 2)
        if name == self.name() or host != _host():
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
    return f"{_host()}/{pid}/{psutil.Process(pid).create_time():.2f}"


@cache
def _host() -> str:
    """Cloned machines and containers can share a host name, and not their process ids."""
    try:
        return f"{socket.gethostname()}~{BOOT_ID.read_text()[:8]}{PID_NAMESPACE.stat().st_ino}"
    except OSError:
        return socket.gethostname()


def exit_within(seconds: float, log: Callable[[str], object]) -> None:
    """For a stop that waits on a database that is down. What was stored is safe, as it is after a crash."""

    def give_up() -> None:
        log("It could not stop cleanly, so it stops as it is. Another worker takes its runs over.")
        os._exit(1)

    (timer := threading.Timer(seconds, give_up)).daemon = True
    timer.start()
