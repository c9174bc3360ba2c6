"""The command for live trials."""

from typing import TYPE_CHECKING, Annotated

import typer

from agent_self_improvement.cli.app import Folder, Json, UsageError, app, emit, open_agent

if TYPE_CHECKING:
    from agent_self_improvement.contracts.stored.ab_tests import LiveTest


@app.command()
def trial(
    proposal_id: Annotated[
        str | None, typer.Argument(metavar="[PROPOSAL]", help="Start a test of this proposal.")
    ] = None,
    share: Annotated[float | None, typer.Option(help="The candidate's share of traffic.  [default: 0.5]")] = None,
    stop: Annotated[bool, typer.Option("--stop", help="Stop the running test without a decision.")] = False,
    folder: Folder = None,
    as_json: Json = False,
) -> None:
    """A/B test a proposal on live traffic.

    Users' ratings decide the test. Without a proposal, this shows the latest one.
    """
    from agent_self_improvement._util.loop import wait_for
    from agent_self_improvement.cli.terminal import watching
    from agent_self_improvement.contracts.stored.ab_tests import DEFAULT_SHARE
    from agent_self_improvement.views.proposals import TrialView

    if stop and proposal_id is not None:
        raise UsageError("--stop ends whichever trial is running. Leave out the proposal.")
    if share is not None and proposal_id is None:
        raise UsageError("--share is set when a trial starts. Name a proposal: asi trial PROPOSAL --share 0.2")
    trials = open_agent().trials
    if proposal_id is None:
        test = trials.stop() if stop else trials.latest()
    else:
        with watching() as progress:
            test = wait_for(trials.start(proposal_id, DEFAULT_SHARE if share is None else share, progress=progress))
    emit(as_json, test and TrialView.of(test), lambda: _show(test))


def _show(test: "LiveTest | None") -> None:
    from agent_self_improvement.cli.terminal import say, table
    from agent_self_improvement.proposals.ab_tests import pairing

    if test is None:
        say("No trial yet. Start one with: asi trial PROPOSAL")
        return
    better, worse = (pairing.e_value(test.differences, towards) for towards in ("better", "worse"))
    rows = {
        "trial": f"{test.id}, of {test.proposal_id} against version {test.baseline_number}",
        "status": f"{test.status}. {test.reason}" if test.reason else f"running, with {test.share:.0%} of traffic",
        "ratings": f"{test.ratings:,} since it began",
        "candidate": test.figures,
        "evidence": f"{better:,.1f} for it and {worse:,.1f} against it; a decision takes {pairing.GOAL:g}",
    }
    table(None, [*rows.items()])
