import asyncio
import signal
import threading

import pytest

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.errors import InputError


@pytest.fixture
def interruptible():
    """A suite that runs in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_a_ctrl_c_that_reaches_the_loops_thread_cancels_the_work(interruptible):
    ends = []

    async def work():
        await asyncio.sleep(0.05)  # The caller is waiting by then.
        signal.pthread_kill(threading.get_ident(), signal.SIGINT)
        try:
            await asyncio.sleep(20)
        except asyncio.CancelledError:
            ends.append("cancelled")
            raise

    with pytest.raises(KeyboardInterrupt):
        wait_for(work())
    assert ends == ["cancelled"]


@pytest.mark.parametrize("error", [TimeoutError, ValueError, SystemExit, KeyboardInterrupt])
def test_the_works_own_error_reaches_the_caller(error):
    async def work():
        raise error("its own")

    with pytest.raises(error, match="its own"):
        wait_for(work())
    assert wait_for(asyncio.sleep(0, "still running")) == "still running"


def test_work_that_would_wait_for_its_own_loop_is_refused_and_the_suggested_way_works():
    async def work():
        with pytest.raises(InputError) as refusal:
            wait_for(asyncio.sleep(0))
        return refusal.value.code, await asyncio.to_thread(wait_for, asyncio.sleep(0, "done"))

    assert wait_for(work()) == ("sync_call_in_async_code", "done")
