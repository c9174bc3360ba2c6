"""Commands that make an agent or check on one."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from agent_self_improvement.cli import output
from agent_self_improvement.cli.advice import for_cli
from agent_self_improvement.cli.app import Command, app, emit, exit_with, invocation

WRITER_OFFER = "A strong model that writes the edits can improve a cheap agent, and it gets few of the calls."

ProposerModel = Annotated[str | None, typer.Option(help="The model that writes edits. Default: the agent's.")]


@app.command()
def demo(
    directory: Annotated[Path | None, typer.Argument(metavar="DIR", help="The folder for the demo's agent.")] = None,
    model: Annotated[str | None, typer.Option(help="Use this model instead of the local one.")] = None,
    base_url: Annotated[str | None, typer.Option(help="The URL of the model's server.")] = None,
    proposer_model: ProposerModel = None,
) -> None:
    """Watch a small local model improve, then roll back."""
    from agent_self_improvement.agent import Agent
    from agent_self_improvement.cli.commands.serve import HOST, serve_page
    from agent_self_improvement.cli.demo import run_demo

    emit(result := run_demo(invocation.folder, directory, model, base_url, proposer_model))
    if not invocation.as_json and sys.stdin.isatty() and typer.confirm("\nOpen it in your browser?", default=True):
        serve_page(Agent.open(str(result["folder"])), HOST, 0, [], opens=True)


class Init(Command):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """`--file` takes several paths, as a shell's `prompts/*.md` gives them. A folder among them is DIR."""
        spread: list[str] = []
        for word in args:
            is_another = spread[-2:-1] == ["--file"] and not word.startswith("-") and not Path(word).is_dir()
            spread += ["--file", word] if is_another else [word]
        return super().parse_args(ctx, spread)


@app.command(cls=Init)
def init(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="The agent's folder.")] = Path(),
    model: Annotated[str | None, typer.Option(help="PROVIDER:NAME, such as gemini:gemini-3.5-flash-lite.")] = None,
    base_url: Annotated[str | None, typer.Option(help="The URL of the model's server.")] = None,
    prompt: Annotated[Path | None, typer.Option(metavar="FILE", help="The starting prompt.")] = None,
    files: Annotated[
        list[str] | None,
        typer.Option("--file", metavar="PATH...", help="Text files that are the prompts, and are improved in place."),
    ] = None,
    command: Annotated[
        str | None,
        typer.Option(metavar="CMD", help="A shell command that is the agent. It runs with your permissions."),
    ] = None,
    entry: Annotated[
        str | None,
        typer.Option(metavar="MODULE:FUNCTION", help="Your own agent function, which then answers every input."),
    ] = None,
    sections: Annotated[bool, typer.Option("--sections", help="Add the four standard sections to the prompt.")] = False,
    scorer: Annotated[
        str, typer.Option(help="How answers are scored: a name, module:function or command:CMD.")
    ] = "exact",
    tools: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Built-in tools by name, or module:function.")
    ] = None,
    environment: Annotated[
        str | None,
        typer.Option(metavar="MODULE:CLASS", help="A class whose methods answer tool calls in evaluations."),
    ] = None,
    user_model: Annotated[
        str | None, typer.Option(help="The model that plays the user in a scenario. Default: the agent's.")
    ] = None,
    proposer_model: ProposerModel = None,
    judge_model: Annotated[str | None, typer.Option(help="The model for the judge scorer.")] = None,
    profile: Annotated[str, typer.Option(help="The set of components to build the agent from.")] = "default",
    database: Annotated[str | None, typer.Option(metavar="URL", help="A database to use instead of .asi/.")] = None,
) -> None:
    """Create an agent in a folder."""
    from agent_self_improvement._util.files import read_text
    from agent_self_improvement.agent import Agent

    # A script that runs in a terminal has a terminal's stdin too, so only ask if the question can be seen.
    if model and not (proposer_model or command or invocation.as_json) and sys.stdin.isatty() and sys.stdout.isatty():
        question = f"{WRITER_OFFER}\nName one as PROVIDER:NAME, or press Enter to use the agent's model"
        proposer_model = typer.prompt(question, default="", show_default=False).strip()
    optional = {
        "base_url": base_url,
        "entry": entry,
        "command": command,
        "environment": environment,
        "user_model": user_model,
        "proposer_model": proposer_model,
        "judge_model": judge_model,
        "database": database,
    }
    agent = Agent.create(
        invocation.folder / directory,
        model,
        backstory=read_text(prompt) if prompt else None,
        files=files or (),
        sections=sections,
        scorer=scorer,
        profile=profile,
        tools=[name.strip() for listed in tools or () for name in listed.split(",") if name.strip()],
        clients=None,
        **{key: value for key, value in optional.items() if value},
    )
    status = agent.status
    tracked = ", ".join(agent.versions.get().files)
    made = f"Made version 1 in {agent.folder}, on {status.model}. See asi.toml"
    made += f". It tracks {tracked}." if tracked else "." if command else " and backstory.md."
    if command or scorer.startswith("command:"):
        made += "\nCommands run in a copy of this folder, with your permissions and no sandbox."
    offer = [] if proposer_model or command else [f"{WRITER_OFFER} Set proposer_model in asi.toml."]
    emit({"folder": agent.folder, **dict(status)}, for_cli("\n".join([made, *offer, *status.next_steps])))


@app.command()
def doctor() -> None:
    """Check the settings, store, code and models.

    This makes one short call of each kind that a model is needed for: text, a tool, a schema.
    """
    from agent_self_improvement.doctor.findings import examine

    findings = examine(invocation.folder)
    faults = [finding for finding in findings if finding.outcome == "fail"]
    emit(
        {"ok": not faults, "checks": findings},
        lambda: output.terminal.table(None, [(f.name, f.outcome, for_cli(f.detail)) for f in findings]),
    )
    if faults:
        exit_with(faults[0].detail)
