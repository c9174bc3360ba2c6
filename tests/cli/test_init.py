"""What `asi init` offers."""

import os
import tomllib

import pytest

from agent_self_improvement import Agent
from tests.helpers.cli import Cli
from tests.helpers.forked import fork_python


def settings_in(folder):
    return tomllib.loads((folder / "asi.toml").read_text())


@pytest.mark.slow
def test_a_writer_is_offered_unless_one_is_given(tmp_path):
    asi = Cli(tmp_path)
    assert "Set proposer_model" in asi("init", "a", "--model", "ollama:small")[0]
    assert "proposer_model" not in asi("init", "b", "--model", "ollama:small", "--proposer-model", "ollama:big")[0]


def test_the_commented_writer_works_once_uncommented(tmp_path):
    Agent.create(tmp_path, "ollama:small", limits={"max_calls": 5})
    file = tmp_path / "asi.toml"
    file.write_text(file.read_text().replace('# proposer_model = "PROVIDER:NAME"', 'proposer_model = "ollama:big"'))
    assert settings_in(tmp_path).items() >= {"proposer_model": "ollama:big", "limits": {"max_calls": 5}}.items()


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
@pytest.mark.parametrize(("typed", "chosen"), [(b"ollama:big\n", "ollama:big"), (b"\n", None)])
def test_in_a_terminal_it_asks(tmp_path, typed, chosen):
    keyboard, terminal = os.openpty()
    os.write(keyboard, typed)
    command = ["-m", "agent_self_improvement", "init", "--model", "ollama:small"]
    process = fork_python(command, tmp_path, {**os.environ}, [os.dup(terminal) for _ in range(3)])
    try:
        process.join(120)
        assert process.exitcode == 0
    finally:
        process.kill()
        os.close(keyboard)
        os.close(terminal)
    assert settings_in(tmp_path).get("proposer_model") == chosen
