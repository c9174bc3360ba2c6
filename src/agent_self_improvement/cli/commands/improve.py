"""Commands that change the agent, or decide on a change."""

from pathlib import Path
from typing import Annotated

import typer

from agent_self_improvement import views
from agent_self_improvement.cli import output
from agent_self_improvement.cli.advice import for_cli
from agent_self_improvement.cli.app import (
    MaxCalls,
    MaxUsd,
    NoCache,
    Reason,
    Resume,
    app,
    emit,
    open_agent,
    pairs,
)

Review = Annotated[bool, typer.Option("--review", help="Wait for `asi approve`, even if the change passes.")]
ProposalId = Annotated[str, typer.Argument(metavar="ID")]


@app.command()
def improve(
    max_calls: MaxCalls = None,
    max_usd: MaxUsd = None,
    review: Review = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only estimate the cost and the smallest provable gain.")
    ] = False,
    refit: Annotated[
        bool, typer.Option("--refit", help="Also train on the held-out cases. No test set is left.")
    ] = False,
    optimizer: Annotated[
        str | None, typer.Option(metavar="NAME", help="The search to run: default, gepa, or your own as module:name.")
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="PART", help="Change only this part, such as backstory or a tool's name. Repeatable."),
    ] = None,
    insight: Annotated[
        str | None, typer.Option(metavar="ID", help="Work on this fault from `asi insights`, and not on the cases.")
    ] = None,
    no_cache: NoCache = False,
    resume: Resume = False,
) -> None:
    """Search for a better version and test it.

    The best candidate is activated if it beats the active version on held-out cases and passes every gate.
    """
    agent = open_agent()
    with output.terminal.watching() as progress:
        outcome = agent.improve(
            max_calls=max_calls,
            max_usd=max_usd,
            review=review,
            dry_run=dry_run,
            refit=refit,
            optimizer=optimizer,
            insight=insight,
            only=only or (),
            use_cache=not no_cache,
            resume=resume,
            progress=progress,
        )
    if dry_run:
        emit(views.proposals.OutcomeView.of(outcome), for_cli("\n".join(outcome.reasons)))
    else:
        output.proposals.report_outcome(outcome, agent)


@app.command()
def migrate(
    to: Annotated[str, typer.Option(metavar="MODEL", help="The model to move to.")],
    max_calls: MaxCalls = None,
    max_usd: MaxUsd = None,
    review: Review = False,
) -> None:
    """Tune the agent for another model.

    The result is compared with the active version on quality and cost.
    """
    agent = open_agent()
    with output.terminal.watching() as progress:
        outcome = agent.improve(migrate_to=to, max_calls=max_calls, max_usd=max_usd, review=review, progress=progress)
    output.proposals.report_outcome(outcome, agent)


@app.command()
def propose(
    backstory: Annotated[Path | None, typer.Option(metavar="FILE", help="A new prompt.")] = None,
    workflow: Annotated[Path | None, typer.Option(metavar="FILE", help="A new workflow, in YAML.")] = None,
    name: Annotated[
        str | None, typer.Option(help="Save the workflow or the prompt under this name, beside the main one.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="Set model, temperature, reasoning_effort, max_output_tokens, context_budget, template, tools, "
            "workflows or examples.",
        ),
    ] = None,
    require: Annotated[
        list[str] | None,
        typer.Option(metavar="TEST", help="A test that must pass: tag:NAME, a case id or a pytest path."),
    ] = None,
    reason: Reason = "",
    max_calls: MaxCalls = None,
    max_usd: MaxUsd = None,
    review: Review = False,
) -> None:
    """Test your own edit, and activate it if it is better.

    With no options, the edit is the prompt files as they stand.
    """
    from agent_self_improvement._util.files import read_text

    agent = open_agent()
    with output.terminal.watching() as progress:
        outcome = agent.propose(
            backstory=read_text(backstory) if backstory else None,
            workflow=read_text(workflow) if workflow else None,
            name=name,
            settings=pairs(settings, "--set"),
            rationale=reason,
            required_tests=require or (),
            max_calls=max_calls,
            max_usd=max_usd,
            review=review,
            progress=progress,
        )
    output.proposals.report_outcome(outcome, agent)


@app.command()
def proposals() -> None:
    """List proposed changes and their status."""
    agent = open_agent()
    filed, undone = agent.proposals.list(), agent.versions.undone()
    listed = [views.proposals.ProposalView.of(each, is_undone=each.id in undone) for each in filed]
    emit(listed, lambda: output.proposals.show_proposals(filed))


@app.command()
def approve(proposal_id: ProposalId, reason: Reason = "") -> None:
    """Activate a proposal.

    This overrides every gate except safety and protection, and is recorded in the audit log.
    """
    from agent_self_improvement._util.loop import wait_for

    agent = open_agent()
    with output.terminal.watching() as progress:
        outcome = wait_for(agent.proposals.approve(proposal_id, reason, progress=progress))
    output.proposals.report_decision(outcome, agent)


@app.command()
def reject(proposal_id: ProposalId, reason: Reason = "") -> None:
    """Reject a proposal."""
    agent = open_agent()
    output.proposals.report_decision(agent.proposals.reject(proposal_id, reason), agent)


@app.command()
def report(
    proposal_id: Annotated[str | None, typer.Argument(metavar="PROPOSAL", help="Default: the latest proposal.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="FILE.html, FILE.md for a pull request, or FILE.patch for git apply."),
    ] = None,
) -> None:
    """Write a proposal's report as HTML or Markdown, or its change as a patch."""
    agent = open_agent()
    built = agent.reports.get(proposal_id)
    path = out or agent.folder / f"report-{built.proposal.id}.html"
    agent.reports.write(built, path)
    emit(
        dict(views.proposals.ProposalDetail.of_report(built)) | {"path": path},
        f"{built.standing}: {built.proposal.rationale}\nWrote {path}",
    )
