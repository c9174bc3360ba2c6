import pytest

from agent_self_improvement.testing import ScriptedModel
from tests.helpers import shop


@pytest.fixture
def make_shop(make_agent, write_code):
    """Makes an agent on the shop's environment. `code` is added to the shop's module."""

    def make(script=shop.clerk, user=shop.customer, code="", **settings):
        write_code("shop.py", shop.SOURCE + code)
        clerk, customer = ScriptedModel(script), ScriptedModel(user)
        settings = {"environment": "shop:Shop", "scorer": "state", "user_model": "test:user", **settings}
        agent = make_agent("You run a shop.", clients={"test:agent": clerk, "test:user": customer}, **settings)
        agent.clerk, agent.customer = clerk, customer
        return agent

    return make
