"""An error has the same code on every surface, and advice in that surface's terms."""

import ast
import re
from pathlib import Path

import pytest
import typer

import agent_self_improvement
from agent_self_improvement import Agent, AsiError
from agent_self_improvement.cli import app
from agent_self_improvement.cli.advice import NAMES, for_cli
from agent_self_improvement.server.advice import for_server
from tests.helpers.cli import Cli

FLAG = re.compile(r"(?<![\w!<-])--[a-z][a-z-]+")


def test_one_error_on_three_surfaces(tmp_path, connect):
    agent = Agent.create(tmp_path, "ollama:small", embeddings=False)
    (file := tmp_path / "cases.csv").write_text("text,question,label\na,b,c\n")
    with pytest.raises(AsiError) as raised:
        agent.cases.add(file)
    in_python = {"error": str(raised.value), "code": raised.value.code, "facts": raised.value.facts}
    in_cli = Cli(tmp_path).json("cases", "add", file, status=2)
    over_http = connect(agent).post("/api/cases/file", content=file.read_bytes()).json()

    for problem, advice in ((in_python, "`input=`"), (in_cli, "--input"), (over_http, "the input field")):
        assert (problem["code"], problem["facts"]) == ("ambiguous_column", {"columns": ["text", "question"]})
        assert problem["error"].endswith(f"Choose one with {advice}.")


def test_advice_in_a_result_is_translated_too(tmp_path, connect):
    agent = Agent.create(tmp_path, "ollama:small", backstory="Be brief.", embeddings=False)
    (tmp_path / "backstory.md").write_text("Be kind.")
    in_cli = Cli(tmp_path).json("status")["next_steps"]
    on_the_page = connect(agent).get("/api/overview").json()["status"]["next_steps"]

    assert "`agent.propose()`" in " ".join(agent.status.next_steps)
    assert "`asi propose`" in " ".join(in_cli)
    assert "the command line's `asi propose`" in " ".join(on_the_page)


@pytest.mark.parametrize(
    ("python", "shell"),
    [
        ("`keep_version=True`", "--keep-version"),
        ("`scale='1-5'`", "--scale 1-5"),
        ("`expected=''`", "--expected ''"),
        ("`columns={'time': ''}`", "--column time="),
        ("`settings={'tools': 'a; b'}`", "--set 'tools=a; b'"),
        ("`colour='red'`", "`colour='red'`"),
        ("`user=get_user(`", "`user=get_user(`"),
    ],
)
def test_python_becomes_a_flag_only_where_there_is_one(python, shell):
    assert for_cli(f"Give {python}.") == f"Give {shell}."


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("Read it and run `asi approve p_1` or `asi reject p_1`.", "Read it and choose Approve or Reject."),
        ("There is none. `asi history` lists them.", "There is none. The Versions view lists them."),
        ("Run `asi improve` again. `asi doctor` says why.", "Choose Improve again. `asi doctor` says why."),
        ("To change that: asi cases edit case_1", "To change that: Edit in the Cases view"),
        ("Give `columns={'output': 'NAME'}`.", "Give “output=NAME” in the columns field."),
    ],
)
def test_a_command_becomes_the_pages_control_where_there_is_one(written, shown):
    assert for_server(written) == shown


def test_users_text_is_not_translated():
    text = "Raise `max_calls=`."
    run = {"input": text, "output": text, "variables": {"error": text}, "error": text}
    assert for_cli.in_json([run]) == [run | {"error": "Raise --max-calls."}]


def flags_of(command):
    own = {flag for parameter in command.params for flag in parameter.opts}
    return own.union(*map(flags_of, getattr(command, "commands", {}).values()))


def test_only_the_surfaces_name_flags_and_those_that_advice_names_exist():
    flags, source = flags_of(typer.main.get_command(app)), Path(agent_self_improvement.__file__).parent
    assert set(FLAG.findall(" ".join(NAMES.values()))) - flags == set()

    naming_flags = {
        path.relative_to(source).parts[0]
        for path in source.rglob("*.py")
        if "--" in (text := path.read_text()) and path.name != "git.py"  # Those are git's.
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and flags & set(FLAG.findall(node.value))
    }
    assert naming_flags == {"cli", "server"}  # The server names those of `asi serve`.


ONLY_IN_A_TERMINAL = "init|serve|worker|doctor|export|import|store|propose|restore|reflect|breakers"
"""The commands that the page has no control for, as they work on the server's own files and processes."""
NOT_FOR_THE_PAGE = re.compile(rf"(?:`|: )asi (?!{ONLY_IN_A_TERMINAL})\w+|`agent\.[\w.]+\(|`\w+=[^`]*`")
NEVER_ON_THE_PAGE = re.compile(
    r"cli/|testing/|composition_root/|server/advice|doctor|pytest_plugin|agent\.py|declared_prompts|models/catalog"
)
"""Their messages go to a terminal, or to the programmer who sets an agent up."""


def messages_in(path):
    """Each string that is no docstring, with `user` in place of what is filled in."""
    nodes = [*ast.walk(ast.parse(path.read_text()))]
    parts = [part for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values]
    passed_over = {*parts, *(node.value for node in nodes if isinstance(node, ast.Expr))}
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            yield "".join(
                part.value if isinstance(part, ast.Constant) else "'user'" if part.conversion == ord("r") else "user"
                for part in node.values
            )
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in passed_over:
            yield node.value


def test_no_message_reaches_the_page_with_python_or_a_command_that_it_has_a_control_for():
    source = Path(agent_self_improvement.__file__).parent
    left = {
        (path.name, found)
        for path in source.rglob("*.py")
        if not NEVER_ON_THE_PAGE.search(path.relative_to(source).as_posix())
        for message in messages_in(path)
        for found in NOT_FOR_THE_PAGE.findall(for_server(message))
    }
    # Only the command line and Python can score on another model, and export cases.
    assert left == {("evaluations.py", "`model=`"), ("collection.py", "`with_users=True`")}
