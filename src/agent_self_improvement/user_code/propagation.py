"""Carries `in_experiment()` into the threads, pool tasks and processes that a user's function starts.

Python passes no context to them, so their constructors are wrapped, as tracing libraries do. A process that runs no
experiment on a user's function is left as it is.
"""

import functools
import inspect
import math
import os
import subprocess
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from multiprocessing.process import BaseProcess
from typing import Any

from agent_self_improvement._util.patching import Call, wrap
from agent_self_improvement.contracts.side_effects import (
    ENVIRONMENT_VARIABLE,
    ThreadOrigin,
    current_origin,
    is_experiment,
    origins,
)


@functools.cache
def propagate_experiments() -> None:
    wrap(threading.Thread, "start", _start_thread)
    wrap(ThreadPoolExecutor, "submit", _submit)
    wrap(ProcessPoolExecutor, "submit", _submit)
    wrap(BaseProcess, "start", _start_process)
    wrap(subprocess.Popen, "__init__", _open_subprocess)
    wrap(os, "system", _run_in_shell)


def _start_thread(start: Call, thread: threading.Thread, /) -> Any:
    origins[thread] = replace(current_origin(), since=time.monotonic())
    return start(thread)


def _submit(submit: Call, pool: object, task: Call, /, *args: Any, **kwargs: Any) -> Any:
    origin = replace(current_origin(), since=math.inf)
    if isinstance(pool, ProcessPoolExecutor):  # An environment lives in this process.
        origin = ThreadOrigin(origin.in_experiment)
    return submit(pool, functools.partial(_run_task, origin, task), *args, **kwargs)


def _run_task(origin: ThreadOrigin, task: Call, /, *args: Any, **kwargs: Any) -> Any:
    """A pool's worker serves many callers, so it takes each task's origin in turn."""
    is_experiment.set(None)  # A forked worker has the context of whoever started it.
    origins[threading.current_thread()] = origin
    return task(*args, **kwargs)


def _start_process(start: Call, process: Any, /) -> Any:
    if current_origin().in_experiment:
        process.run = functools.partial(_run_process, process.run)
    return start(process)


def _run_process(run: Call) -> None:
    os.environ[ENVIRONMENT_VARIABLE] = "1"
    run()


def _open_subprocess(init: Call, /, *args: Any, **kwargs: Any) -> Any:
    if not current_origin().in_experiment:
        return init(*args, **kwargs)
    bound = inspect.signature(init).bind(*args, **kwargs)
    given = bound.arguments.get("env")
    bound.arguments["env"] = {**(os.environ if given is None else given), ENVIRONMENT_VARIABLE: "1"}
    return init(*bound.args, **bound.kwargs)


def _run_in_shell(system: Call, /, command: str | bytes) -> Any:
    if current_origin().in_experiment:
        setting = f"set {ENVIRONMENT_VARIABLE}=1& " if os.name == "nt" else f"export {ENVIRONMENT_VARIABLE}=1; "
        command = setting + os.fsdecode(command)
    return system(command)
