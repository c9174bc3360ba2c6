"""Cycles with nothing to learn leave the error budget for a real gain."""

import random

import pytest

from agent_self_improvement._util.loop import wait_for
from benchmarks import idle_cycles
from tests.helpers import desk


@pytest.mark.slow
def test_idle_cycles_spend_few_tries_and_a_real_gain_is_then_promoted(make_agent):
    mood = {"examples_help": False}

    def answer(request):
        """Until examples help, each prompt gets its own half of the inputs right."""
        asked = request.messages[-1].text
        is_lucky = random.Random(desk.texts([request])).random() < 0.5
        is_taught = mood["examples_help"] and len(request.messages) > 2
        return f"{desk.topic_of(asked)}_team" if is_lucky or is_taught else desk.WRONG

    agent = make_agent(script=answer, cycles={"cooldown_minutes": 0, "every_hours": 1e-9})
    for start in range(0, 120, 20):
        agent.cases.add(desk.cases(20, start=start))
        assert wait_for(agent.cycles.run_if_due()).verdict != "approved"
    assert (len(agent.proposals.list()) >= 2, agent.status.failed_tries <= 1) == (True, True)

    mood["examples_help"] = True
    agent.cases.add(desk.cases(200, start=120))
    assert (wait_for(agent.cycles.run_if_due()).verdict, agent.status.proven) == ("approved", True)


@pytest.mark.slow
async def test_the_simulation_tells_a_gain_from_none(tmp_path):
    simulation, rng = idle_cycles.Simulation(tmp_path, 12), random.Random(0)
    assert "approved" not in {verdict.decision for verdict in await simulation.idle(rng)}
    assert [await simulation.finds(rng, effect) for effect in [(0.1, 0.1), (0.3, 0)]] == [False, True]
