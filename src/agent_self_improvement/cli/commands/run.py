"""Commands that run the agent, and take feedback on its runs."""

import secrets
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from agent_self_improvement import views
from agent_self_improvement._util.files import replacing
from agent_self_improvement.cli import output
from agent_self_improvement.cli.advice import for_cli
from agent_self_improvement.cli.app import app, emit, invocation, open_agent, open_or_load, pairs
from agent_self_improvement.contracts.errors import Conflict

User = Annotated[str | None, typer.Option(help="The end user's name or id.")]
Session = Annotated[str | None, typer.Option(help="A conversation's id. Its runs see the earlier turns.")]
Variables = Annotated[list[str] | None, typer.Option("--var", metavar="K=V", help="A value for {{ K }}.")]


@app.command()
def run(
    text: Annotated[str, typer.Argument(help="The input, or - to read it from stdin.")],
    images: Annotated[
        list[str] | None, typer.Option("--image", metavar="FILE", help="An image to send with it, or its URL.")
    ] = None,
    user: User = None,
    session: Session = None,
    variables: Variables = None,
    workflow: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run this saved workflow instead of the main one.")
    ] = None,
    queue: Annotated[bool, typer.Option("--queue", help="Queue the run for `asi worker`.")] = False,
) -> None:
    """Run the agent on one input."""
    agent, answer = open_agent() if queue else open_or_load(), output.runs.AnswerPrinter()
    text, values = sys.stdin.read() if text == "-" else text, pairs(variables, "--var")
    if queue:
        done = agent.runs.enqueue(
            text, images=images or (), user=user, session=session, variables=values, workflow=workflow
        )
    else:
        done = agent.run(
            text,
            images=images or (),
            user=user,
            session=session,
            variables=values,
            workflow=workflow,
            on_text=answer.on_text,
        )
    output.runs.report(done, agent, answer)


@app.command()
def chat(user: User = None, session: Session = None, variables: Variables = None) -> None:
    """Talk to the agent. Ctrl-D or /quit leaves."""
    agent, session, values = (open_or_load(), session or f"chat_{secrets.token_hex(4)}", pairs(variables, "--var"))
    output.terminal.say(f"Session {session}. Ctrl-D or /quit leaves.", "dim", to=output.terminal.err)
    turns = []
    for line in output.runs.typed_lines():
        answer = output.runs.AnswerPrinter()
        turns.append(agent.run(line, user=user, session=session, variables=values, on_text=answer.on_text))
        if not invocation.as_json:
            answer.finish(turns[-1], agent)
        if turns[-1].error:
            output.terminal.advise(f"Error: {turns[-1].error}", "red", to=output.terminal.err)
    emit([views.runs.RunView.of(turn) for turn in turns])
    raise typer.Exit(1 if turns and turns[-1].error else 0)


@app.command()
def image(
    image_id: Annotated[str, typer.Argument(metavar="ID", help="As a run or a case shows it.")],
    file: Annotated[Path | None, typer.Argument(help="Where to save it. The default is named after the id.")] = None,
) -> None:
    """Save a stored image to a file, to look at it."""
    from agent_self_improvement.contracts.images import Image

    found = Image.from_bytes(data := open_agent().runs.image(image_id))
    if (file := file or Path(found.file_name)).exists():
        raise Conflict(f"{file} is there already. Name another file.")
    with replacing(file) as partial:
        partial.write_bytes(data)
    emit({"id": found.id, "file": str(file)}, f"Wrote {file}.")


@app.command()
def feedback(
    run_id: Annotated[str, typer.Argument(metavar="RUN")],
    rating: Annotated[float | None, typer.Option(help="From 0 (bad) to 1 (good).")] = None,
    correction: Annotated[str | None, typer.Option(help="What it should have done.")] = None,
    expected: Annotated[str | None, typer.Option(help="The right answer.")] = None,
    comment: Annotated[str | None, typer.Option(help="A note. It is not added to memory.")] = None,
    completed: Annotated[
        bool | None, typer.Option("--completed/--not-completed", help="Whether the task got done.")
    ] = None,
    outcome: Annotated[Literal["good", "bad"] | None, typer.Option(help="How it turned out later.")] = None,
    user: User = None,
    share: Annotated[
        bool, typer.Option("--share", help="Give your correction or answer to everyone, without the user's words.")
    ] = False,
) -> None:
    """Rate or correct a run."""
    given = open_agent().feedback(
        run_id,
        rating=rating,
        correction=correction,
        expected=expected,
        comment=comment,
        completed=completed,
        outcome=outcome,
        user=user,
        share=share,
    )
    emit(given, " ".join([f"Recorded on {given.run_id}.", *map(for_cli, given.notes)]))
