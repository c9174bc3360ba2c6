"""Commands by which a person judges answers: labels, blind picks and the rubric."""

from typing import Annotated

import typer

from agent_self_improvement import views
from agent_self_improvement.cli import output
from agent_self_improvement.cli.app import UsageError, app, emit, invocation, open_agent, pairs, subcommands


@app.command()
def label(
    proposal_id: Annotated[
        str | None, typer.Argument(metavar="[PROPOSAL]", help="Compare this proposal's answers with today's, blind.")
    ] = None,
    count: Annotated[int, typer.Option(help="How many runs to offer.")] = 10,
    pick: Annotated[
        str | None, typer.Option(metavar="CASE=a|b|same", help="Record one pick without prompting.")
    ] = None,
) -> None:
    """Label runs, or compare two versions' answers blind.

    It offers the most informative runs for training, and random ones for the held-out test.
    """
    from agent_self_improvement._util.loop import wait_for
    from agent_self_improvement.cli import label_session

    agent = open_agent()
    if proposal_id is None:
        if pick:
            raise UsageError("--pick is for a proposal's pairs: asi label PROPOSAL --pick CASE=a")
        requests = agent.to_label.list(count)
        emit(requests, lambda: label_session.label_runs(agent, requests))
        return
    for case_id, better in pairs([pick] if pick else [], "--pick").items():
        wait_for(agent.picks.pick(proposal_id, case_id, better))
    if not (invocation.as_json or pick):
        label_session.pick_pairs(agent, proposal_id)
    pair = wait_for(agent.picks.next(proposal_id))
    outcome = wait_for(agent.picks.weigh(proposal_id))
    output.proposals.report_outcome(outcome, agent, next=pair)
    if pair and pick and not invocation.as_json:
        label_session.show_pair(pair)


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
