"""Commands that run the agent, and look back at its runs."""

from typing import Annotated

import typer

from agent_self_improvement.entrypoints.cli.app import Folder, Json, app, emit, fail, open_agent, pairs

User = Annotated[str | None, typer.Option(help="The end user.")]
Session = Annotated[str | None, typer.Option(help="Runs in one session share their earlier turns.")]
Variables = Annotated[list[str] | None, typer.Option("--var", metavar="K=V", help="A value for {{ K }}.")]


@app.command()
def run(
    text: Annotated[str, typer.Argument(help="The input, or - to read it from stdin.")],
    user: User = None,
    session: Session = None,
    variables: Variables = None,
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Answer one input, and record the run."""
    import sys

    from agent_self_improvement.entrypoints.cli.run_views import Answer, run_json

    answer = Answer(streamed=not as_json and sys.stdout.isatty())
    done = open_agent().run(
        sys.stdin.read() if text == "-" else text,
        user=user,
        session=session,
        variables=pairs(variables, "--var"),
        on_text=answer.on_text,
    )
    emit(as_json, run_json(done), lambda: answer.finish(done))
    if done.error:
        fail(done.error, 1, printed_json=True)


@app.command()
def chat(
    user: User = None,
    session: Session = None,
    variables: Variables = None,
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Talk to the agent. Ctrl-D or /quit leaves."""
    import secrets
    import sys

    from agent_self_improvement.entrypoints.cli.run_views import Answer, run_json, typed_lines
    from agent_self_improvement.entrypoints.cli.terminal import err, say

    agent, session, values = (open_agent(), session or f"chat_{secrets.token_hex(4)}", pairs(variables, "--var"))
    say(f"Session {session}. Ctrl-D or /quit leaves.", "dim", to=err)
    turns = []
    for line in typed_lines():
        answer = Answer(streamed=not as_json and sys.stdout.isatty())
        turns.append(agent.run(line, user=user, session=session, variables=values, on_text=answer.on_text))
        if not as_json:
            answer.finish(turns[-1])
        if turns[-1].error:
            say(f"Error: {turns[-1].error}", "red", to=err)
    emit(as_json, [run_json(turn) for turn in turns], lambda: None)
    raise typer.Exit(1 if turns and turns[-1].error else 0)


@app.command()
def runs(
    run_id: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Show this run's events.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="How many of the latest to list.")] = 100,
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """List the latest runs, or show one."""
    from agent_self_improvement.entrypoints.cli.run_views import run_json, show_run, show_runs

    agent = open_agent()
    if run_id is None:
        latest = agent.runs.list(limit)
        emit(as_json, [run_json(each) for each in latest], lambda: show_runs(latest))
    else:
        one, given = agent.runs.get(run_id), agent.runs.feedback_on(run_id)
        emit(
            as_json,
            run_json(one) | {"events": one.events, "feedback": given},
            lambda: show_run(one, given, agent.cases),
        )


@app.command()
def feedback(
    run_id: Annotated[str, typer.Argument(metavar="RUN")],
    rating: Annotated[float | None, typer.Option(help="From 0 (bad) to 1 (good).")] = None,
    correction: Annotated[str | None, typer.Option(help="What it should have done.")] = None,
    expected: Annotated[str | None, typer.Option(help="The right answer.")] = None,
    user: User = None,
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """Record a judgement of a run."""
    given = open_agent().feedback(run_id, rating=rating, correction=correction, expected=expected, user=user)
    emit(
        as_json, given, lambda: print(f"Recorded on {given.run_id}. To have the agent learn from it, add it as a case.")
    )
