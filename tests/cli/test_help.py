import typer

from agent_self_improvement.cli import app
from tests.helpers.cli import Cli

ROOT = typer.main.get_command(app)


def leaves(command):
    if not hasattr(command, "commands"):
        return [command]
    return [leaf for each in command.commands.values() for leaf in leaves(each)]


def test_the_help_starts_with_init_and_lists_every_command_once(tmp_path):
    sections = Cli(tmp_path)("--help")[0].partition("\nStart:\n")[2]
    listed = [line.split()[0] for line in sections.splitlines() if line.startswith("  ") and line[2] != " "]
    assert listed[0] == "init"
    assert sorted(listed) == sorted(ROOT.commands)


def test_every_option_is_explained():
    options = [(leaf.name, each) for leaf in leaves(ROOT) for each in leaf.params if each.param_type_name == "option"]
    assert [(name, option.name) for name, option in options if not option.help] == []
