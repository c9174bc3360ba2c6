"""What `agent_self_improvement.contracts` offers to plugins."""

import subprocess
import sys

import pytest

from agent_self_improvement import contracts
from agent_self_improvement.contracts.evaluation import Scorer


def test_every_public_name_is_one_of_ours():
    assert contracts.Scorer is Scorer
    found = {name: getattr(contracts, name) for name in contracts.__all__}
    assert all(each.__module__.startswith(contracts.__name__) for each in found.values() if isinstance(each, type))


def test_a_name_that_is_not_public_is_refused():
    with pytest.raises(AttributeError, match="version_id"):
        _ = contracts.version_id


def test_the_package_loads_pydantic_only_when_a_name_is_used():
    code = (
        "import sys; from agent_self_improvement import contracts; print('pydantic' in sys.modules); "
        "contracts.Case; print('pydantic' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "True"]
