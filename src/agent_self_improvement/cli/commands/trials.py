"""The command for live trials."""

from typing import Annotated

import typer

from agent_self_improvement import views
from agent_self_improvement.cli import output
from agent_self_improvement.cli.app import UsageError, app, emit, open_agent


@app.command()
def trial(
    proposal_id: Annotated[
        str | None, typer.Argument(metavar="PROPOSAL", help="Start a test of this proposal.")
    ] = None,
    share: Annotated[float | None, typer.Option(help="The candidate's share of traffic.  [default: 0.5]")] = None,
    stop: Annotated[bool, typer.Option("--stop", help="Stop the running test without a decision.")] = False,
) -> None:
    """A/B test a proposal on live traffic.

    Users' ratings decide the test. Without a proposal, this shows the latest one.
    """
    from agent_self_improvement._util.loop import wait_for
    from agent_self_improvement.contracts.stored.ab_tests import DEFAULT_SHARE

    if stop and proposal_id is not None:
        raise UsageError("--stop ends whichever trial is running. Leave out the proposal.")
    if share is not None and proposal_id is None:
        raise UsageError("--share is set when a trial starts. Name a proposal: asi trial PROPOSAL --share 0.2")
    trials = open_agent().trials
    if proposal_id is None:
        test = trials.stop() if stop else trials.latest()
    else:
        with output.terminal.watching() as progress:
            test = wait_for(trials.start(proposal_id, DEFAULT_SHARE if share is None else share, progress=progress))
    emit(test and views.proposals.TrialView.of(test), lambda: output.proposals.show_trial(test))
