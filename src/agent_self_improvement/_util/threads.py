"""Daemon threads that are used again. The standard pools wait for theirs at exit, and do not survive a fork."""

import os
import queue
import threading
from collections.abc import Callable

MOST_IDLE_THREADS = 100

_Inbox = queue.SimpleQueue[Callable[[], None]]
_idle: dict[int, list[_Inbox]] = {}
"""By process, since a forked child has none of its parent's threads."""


def start_in_thread(work: Callable[[], None]) -> None:
    """The work reports its own outcome, and must not raise."""
    idle = _idle.setdefault(os.getpid(), [])
    try:
        inbox = idle.pop()
    except IndexError:
        threading.Thread(target=_serve, args=(inbox := _Inbox(), idle), daemon=True).start()
    inbox.put(work)


def _serve(inbox: _Inbox, idle: list[_Inbox]) -> None:
    while True:
        inbox.get()()
        if len(idle) >= MOST_IDLE_THREADS:
            return
        idle.append(inbox)
