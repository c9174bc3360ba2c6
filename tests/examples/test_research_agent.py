import re
from pathlib import Path

import pytest

from tests.helpers.forked import python

SCRIPT = Path(__file__).parents[2] / "examples/research_agent/run.py"


@pytest.mark.slow
@pytest.mark.parametrize(("liked", "search"), [("paper", "search_papers"), ("blog", "search_web")])
def test_the_researcher_takes_up_whichever_strategy_was_rated_well(tmp_path, liked, search):
    out = python(SCRIPT, tmp_path, "--reader-likes", liked)
    before, after = (re.findall(r": (search_\w+)", part) for part in out.split("It reflects."))
    assert out.startswith("The model is scripted.")
    assert (set(before), after) == ({"search_web", "search_papers"}, [search] * 3)
