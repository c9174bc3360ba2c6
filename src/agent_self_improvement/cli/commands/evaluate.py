"""The command that scores the agent."""

import signal
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from agent_self_improvement import views
from agent_self_improvement.cli import output
from agent_self_improvement.cli.app import (
    Encoding,
    ExpectedColumn,
    InputColumn,
    MaxCalls,
    MaxUsd,
    NoCache,
    Resume,
    Sheet,
    UsageError,
    app,
    emit,
    exit_with,
    invocation,
    open_or_load,
)


@app.command("eval")
def evaluate(
    file: Annotated[Path | None, typer.Argument(help="A file of cases to score instead of the stored ones.")] = None,
    version: Annotated[
        int | None, typer.Option(help="A stored version to score. Default: the files as they stand.")
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="REF", help="Compare with a git ref or a version's number. Exit with 1 on a regression."),
    ] = None,
    cache: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where --against keeps results in a clone that has no store.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="Score the version on this model instead of its own.")] = None,
    min_score: Annotated[
        float | None, typer.Option(min=0, max=1, help="Exit with 1 if the score is below this.")
    ] = None,
    worst: Annotated[int, typer.Option(min=0, help="How many of the worst cases to show.")] = 5,
    repeats: Annotated[int, typer.Option(metavar="K", help="Try each case K times, and report pass^k.")] = 1,
    transcripts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write each try's conversation, as JSON Lines.")
    ] = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML, a test for each case.")
    ] = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a summary in Markdown.")] = None,
    input_column: InputColumn = None,
    expected: ExpectedColumn = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    max_calls: MaxCalls = None,
    max_usd: MaxUsd = None,
    no_cache: NoCache = False,
    resume: Resume = False,
) -> None:
    """Score the agent, or check an edit for regressions."""
    from agent_self_improvement.agent import Agent
    from agent_self_improvement.experiments.regression.scorecard import ComparedScorecard

    if cache and against is None:
        raise UsageError("--cache is for --against. Without that, results are kept in the agent's store.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A CI system cancels so, and commands must end too.
    agent = open_or_load() if against is None else Agent.for_checks(invocation.folder, cache=cache)
    outputs = {kind: path for kind, path in ((".xml", junit), (".md", markdown)) if path}
    for path in filter(None, [*outputs.values(), transcripts]):
        agent.reports.require_writable(path)
    with output.terminal.watching() as progress:
        card = agent.eval(
            file,
            version=version,
            against=against,
            model=model,
            input=input_column,
            expected=expected,
            encoding=encoding,
            sheet=sheet,
            repeats=repeats,
            max_calls=max_calls,
            max_usd=max_usd,
            use_cache=not no_cache,
            resume=resume,
            progress=progress,
        )
    shortfall = card.shortfall(min_score)
    if isinstance(card, ComparedScorecard):
        view = views.evals.ComparedScorecardView.comparing(card, worst)
        emit(view, partial(output.regression.show_comparison, card, has_passed=not shortfall))
    else:
        emit(views.evals.FullScorecardView.of(card, worst), lambda: output.cases.show_scorecard(card, worst))
    for kind, path in outputs.items():
        agent.reports.write_scores(card, path, kind, min_score)
    if transcripts:
        agent.reports.write_transcripts(card, transcripts)
    if shortfall:
        exit_with(shortfall)
