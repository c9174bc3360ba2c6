"""A rollout takes its tools' results from an environment, which cannot make a side effect run."""

from contextlib import asynccontextmanager

import pytest

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.tools import ToolRefusal
from agent_self_improvement.evals.rollouts.rollout import roll_out
from agent_self_improvement.runtime.tool_backends import LiveTools
from agent_self_improvement.testing import call, samples

BANK = """
import pathlib

def withdraw(amount: int):
    pathlib.Path(__file__).with_name("withdrawn").touch()
    return "real"
"""


class Account:
    def __init__(self):
        self.balance = 100

    async def answer(self, call, spec):
        if call.arguments["amount"] > self.balance:
            raise ToolRefusal("Not enough money.")
        self.balance -= call.arguments["amount"]
        return f"{self.balance} left"


def withdraw_twice(request):
    return "Done" if len(request.messages) > 4 else call("withdraw", amount=60)


@pytest.fixture
def bank(make_agent, write_code):
    write_code("bank.py", BANK)
    return make_agent(script=withdraw_twice, tools=["bank:withdraw"])


def tool_uses(agent, make_backend, closed):
    @asynccontextmanager
    async def environment(case):
        yield (backend := make_backend())
        closed.append(backend)

    rollout = roll_out(agent._runtime.kernel, agent.versions.get(), samples.case("Pay", "Done"), environment, Job())
    return wait_for(rollout).trajectory.tool_uses


def test_a_backend_keeps_state_within_a_rollout_and_is_closed_after_it(bank):
    closed = []
    for _ in range(2):
        assert [use.result for use in tool_uses(bank, Account, closed)] == ["40 left", "Not enough money."]
    assert [account.balance for account in closed] == [40, 40]


def test_even_the_live_backend_runs_no_side_effect_in_a_rollout(bank):
    assert [use.outcome for use in tool_uses(bank, LiveTools, [])] == ["not_run", "not_run"]
    assert not (bank.folder / "withdrawn").exists()
    bank.run("Pay")
    assert (bank.folder / "withdrawn").exists()


def test_an_evaluation_keeps_its_trajectory_and_the_cache_gives_it_back(bank):
    cases = [{"input": "Pay", "expected": "Done"}]
    fresh, cached = bank.eval(cases), bank.eval(cases, resume=True)
    trajectory = fresh.results[0].evaluation.trajectory
    assert (len(trajectory.model_calls), cached.usage.calls) == (3, 0)
    assert cached.results[0].evaluation.trajectory == trajectory
