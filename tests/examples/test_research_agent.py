import re
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "examples/research_agent/run.py"


@pytest.mark.parametrize(("liked", "search"), [("paper", "search_papers"), ("blog", "search_web")])
def test_the_researcher_takes_up_whichever_strategy_was_rated_well(tmp_path, liked, search):
    command = [sys.executable, SCRIPT, tmp_path, "--reader-likes", liked]
    out = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    before, after = (re.findall(r": (search_\w+)", part) for part in out.split("It reflects."))
    assert out.startswith("The model is scripted.")
    assert (set(before), after) == ({"search_web", "search_papers"}, [search] * 3)
