"""Every code block of the README and the tutorials, in order, in one shell for each page.

A block with a title is written to that file, and `text` and `console` blocks are sample output. The providers' real
SDKs talk to a scripted model. `make` and `pip` are given their own dry-run flags, as they would otherwise start this
suite again, or install over it. The README's commands each start a new interpreter, and the others' are forked.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.testing import ScriptedModel
from tests.helpers.servers import closed_port_url
from tests.helpers.warm_commands import warm_commands

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *(ROOT / f"docs/start/{name}.md" for name in ("quickstart", "function", "gateway"))]
BLOCK = re.compile(r'^```(\w*)(?: title="(.*?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)
PRELUDE = f"""
set -eo pipefail
make() {{ command make --dry-run --directory {ROOT} "$@"; }}
pip() {{ uv --directory {ROOT} pip "$@" --dry-run --offline --no-deps --no-build-isolation -p {sys.executable}; }}
"""


def copies_the_last_example(request):
    return next(
        (turn.text for turn in reversed(request.messages) if turn.role == "assistant"), "Let me think about it."
    )


def as_shell(language, title, code):
    if title:
        return f"mkdir -p $(dirname {title}) && printf %s {shlex.quote(code)} > {title}\n"
    return {"sh": code, "python": f"python -c {shlex.quote(code)}\n", "text": "", "console": "", "diff": ""}[language]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_every_block_runs_and_the_agent_is_improved_and_rolled_back(page, tmp_path, serve):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = PRELUDE + "".join(as_shell(*block) for block in BLOCK.findall(page.read_text()))
    script = script.replace("8765", str(urlsplit(closed_port_url()).port))
    url = serve(ScriptedModel(copies_the_last_example)).url
    environment = os.environ | dict.fromkeys(("GOOGLE_GEMINI_BASE_URL", "OPENAI_BASE_URL"), url)
    environment |= {"GEMINI_API_KEY": "none", "OPENAI_API_KEY": "none"}
    installed = Path(sys.executable).parent
    commands = nullcontext(installed) if page.stem == "README" else warm_commands()
    with commands as first, (tmp_path / "output").open("w") as output:
        environment["PATH"] = f"{first}:{installed}:{os.environ['PATH']}"
        shell = subprocess.Popen(
            ["bash", "-c", script], cwd=tmp_path, env=environment, stdout=output, stderr=output, start_new_session=True
        )
        try:
            assert shell.wait(240) == 0, (tmp_path / "output").read_text()[-3000:]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    (settings,) = tmp_path.glob("*/asi.toml")
    assert [move.kind for move in Agent.open(settings.parent).versions.activations()] == [
        "init",
        "promotion",
        "rollback",
    ]
