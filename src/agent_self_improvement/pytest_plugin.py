"""The regression check as a pytest fixture. pytest imports this at every start, so it imports the rest on use."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pytest

if TYPE_CHECKING:
    from agent_self_improvement.contracts.evaluation import CaseSource, Scorecard


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("asi").addoption(
        "--asi-against", metavar="REF", help="The git ref that asi_check compares with, whatever a test gives."
    )


@pytest.fixture
def asi_check(request: pytest.FixtureRequest) -> Callable[..., "Scorecard"]:
    """Fails the test if the prompt files as they stand do worse than those at a git ref.

    Call it as `asi_check(cases, against="main")`. Paths start at the test's own folder, and the agent is the nearest
    one at or above `folder`. It also takes `min_score`, `clients`, and the options of `Agent.eval`.
    """

    def check(
        cases: "CaseSource | None" = None,
        *,
        against: str | int = "main",
        folder: str | Path = ".",
        min_score: float | None = None,
        clients: Any = None,
        **options: Any,
    ) -> "Scorecard":
        from agent_self_improvement.agent import Agent
        from agent_self_improvement.contracts.errors import AsiError
        from agent_self_improvement.experiments.regression.scorecard import ComparedScorecard
        from agent_self_improvement.reports.scores.regression import as_text

        __tracebackhide__ = True
        here, cache = request.path.parent, getattr(request.config, "cache", None)
        try:
            agent = Agent.for_checks(here / folder, cache=cache and cache.mkdir("asi"), clients=clients)
            source = here / cases if isinstance(cases, str | Path) else cases
            card = agent.eval(source, against=request.config.getoption("--asi-against") or against, **options)
        except AsiError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if card.shortfall(min_score):
            pytest.fail(as_text(cast(ComparedScorecard, agent.reports.without_keys(card)), min_score), pytrace=False)
        return card

    return check
