"""Commands by which a person judges answers: labels, blind picks and the rubric."""

from typing import Annotated

import typer

from agent_self_improvement import views
from agent_self_improvement.cli import output
from agent_self_improvement.cli.app import UsageError, app, emit, invocation, open_agent, pairs, subcommands


@app.command()
def label(
    proposal_id: Annotated[
        str | None, typer.Argument(metavar="PROPOSAL", help="Compare this proposal's answers with today's, blind.")
    ] = None,
    count: Annotated[int, typer.Option(help="How many runs to offer.")] = 10,
    pick: Annotated[
        str | None,
        typer.Option(metavar="CASE=a|b|same|neither", help="Record one pick without prompting. Neither: both wrong."),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take back your last pick.")] = False,
    weigh: Annotated[
        bool, typer.Option("--weigh", help="Give the verdict now. The picks so far become final.")
    ] = False,
    judge: Annotated[bool, typer.Option("--judge", help="Have the checked judge make the remaining picks.")] = False,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="After a proof by picks, measure the gain on a fixed sample.")
    ] = False,
) -> None:
    """Label runs, or compare two versions' answers blind.

    Alone, it offers the most informative runs for training, and random ones for the held-out test. With a proposal, it
    runs both versions on held-out traffic, and asks you only where their answers differ.
    """
    from agent_self_improvement._util.loop import wait_for
    from agent_self_improvement.cli import label_session

    given = {"--pick": pick, "--undo": undo, "--weigh": weigh, "--judge": judge, "--estimate": estimate}
    flags = [flag for flag, value in given.items() if value]
    if proposal_id is None and flags:
        raise UsageError(f"{flags[0]} is for a proposal's pairs: asi label PROPOSAL {flags[0]}")
    if len(actions := [flag for flag in flags if flag != "--estimate"]) > 1:
        raise UsageError(f"Give only one of {' and '.join(actions)}.")
    if pick and "=" not in pick:
        raise UsageError(f"Name the pair too, by the id that is shown with it: --pick CASE={pick}")
    agent = open_agent()
    if proposal_id is None:
        requests = agent.to_label.list(count)
        emit(requests, lambda: label_session.label_runs(agent, requests))
        return
    for case_id, better in pairs([pick] if pick else [], "--pick").items():
        wait_for(agent.picks.pick(proposal_id, case_id, better))
    if undo:
        wait_for(agent.picks.undo(proposal_id))
    if not (weigh or judge):
        is_asking = not (invocation.as_json or pick or undo)
        step = label_session.pick_pairs if is_asking else label_session.next_pair
        if pair := step(agent, proposal_id, estimate=estimate):
            # No tally until the end: it would show which answer was whose.
            standing = dict(views.proposals.OutcomeView.of(agent.picks.standing(proposal_id)))
            emit(standing | {"next": pair}, lambda: label_session.show_pause(proposal_id, pair, was_shown=is_asking))
            return
    with output.terminal.watching() as progress:
        if judge:
            outcome = wait_for(agent.picks.ask_judge(proposal_id, estimate=estimate, progress=progress))
        else:
            outcome = wait_for(agent.picks.weigh(proposal_id, progress=progress))
    output.proposals.report_outcome(outcome, agent, next=None)


rubric = subcommands("rubric", "Manage the rubric that the LLM judge scores by.", "show")


@rubric.command("show")
def show_rubric() -> None:
    """Show rubric.md."""
    _report_rubric()


@rubric.command()
def draft() -> None:
    """Draft a rubric from ratings and comments."""
    from agent_self_improvement._util.loop import wait_for

    with output.terminal.watching() as progress:
        wait_for(open_agent().rubric.draft(progress=progress))
    _report_rubric()


@rubric.command()
def confirm() -> None:
    """Accept the draft, so that the judge starts to use it."""
    open_agent().rubric.confirm()
    _report_rubric()


@rubric.command()
def check() -> None:
    """Measure how often the judge agrees with people."""
    from agent_self_improvement._util.loop import wait_for

    with output.terminal.watching() as progress:
        agreement = wait_for(open_agent().rubric.check_judge(progress=progress))
    emit(views.proposals.AgreementView.of(agreement), str(agreement))


def _report_rubric() -> None:
    rubric = open_agent().rubric
    advice = "It is a draft. To use it: asi rubric confirm" if rubric.is_draft else "It is in use. Next: asi improve"
    missing = "There is no rubric yet. Write it in rubric.md, or: asi rubric draft"
    shown = f"{rubric.text}\n\n{advice}" if rubric.text else missing
    emit(views.evals.RubricView.of(rubric.text, is_draft=rubric.is_draft), shown)
