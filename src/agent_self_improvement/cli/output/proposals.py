"""Prints proposals and their outcomes."""

from collections.abc import Sequence
from itertools import takewhile

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.agent import Agent
from agent_self_improvement.cli.advice import for_cli
from agent_self_improvement.cli.app import emit, invocation
from agent_self_improvement.cli.output.runs import AnswerPrinter
from agent_self_improvement.cli.output.terminal import STYLES, advise, say, show_diff, table
from agent_self_improvement.cli.output.versions import note_unwritten
from agent_self_improvement.contracts.artifacts import FILE_PREFIX
from agent_self_improvement.contracts.components.reporting import CaseRow, Report
from agent_self_improvement.contracts.proposals import Proposal, Verdict
from agent_self_improvement.contracts.stored.ab_tests import LiveTest
from agent_self_improvement.proposals.ab_tests import pairing
from agent_self_improvement.proposals.outcome import Outcome
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.views.proposals import OutcomeView
from agent_self_improvement.views.runs import RunView

CASES_IN_A_REVIEW = 6
LONGEST_CELL = 90


def report_outcome(outcome: Outcome, agent: Agent, **more_keys: object) -> None:
    emit(dict(OutcomeView.of(outcome)) | more_keys, lambda: show_outcome(outcome, agent))
    note_unwritten(agent.unwritten_files if outcome.verdict == "approved" else ())


def report_decision(outcome: Outcome, agent: Agent) -> None:
    """Also carries on the runs that were waiting for it."""
    if not invocation.as_json:
        show_outcome(outcome, agent)
    continued = []
    for run_id in outcome.woken:
        continued.append(run := wait_for(agent.runs.settle(run_id)))
        if not invocation.as_json:
            say(f"\n{run.id} was waiting for this, and has carried on.", "bold")
            AnswerPrinter().finish(run, agent)
            if run.error:
                advise(run.error, "red")
    emit(dict(OutcomeView.of(outcome)) | {"runs": [RunView.of(run) for run in continued]})
    note_unwritten(agent.unwritten_files if outcome.verdict == "approved" else ())


def show_proposals(proposals: Sequence[Proposal]) -> None:
    rows = [(each.id, each.status, each.author, each.risk, shorten(each.rationale, 80)) for each in proposals]
    table(
        ("id", "status", "author", "risk", "rationale"), rows, unbroken=4, if_empty="No proposals yet. Try: asi improve"
    )


def show_outcome(outcome: Outcome, agent: Agent) -> None:
    if outcome.proposal is None:
        say(outcome.summary, "bold")
        advise("\n".join(outcome.reasons))
        say(_spent(outcome), "dim")
        return
    report = agent.reports.get(outcome.proposal_id)
    proposal = report.proposal
    say(f"\n{outcome.summary}", f"bold {STYLES.get(proposal.status, '')}")
    say(proposal.rationale)
    if proposal.ruling:
        say(str(proposal.ruling))
    elif proposal.verdict:
        show_diff(report.diff)
        for edit in proposal.account.edits if proposal.account else ():
            say(f"- {edit}")
        _show_verdict(proposal.verdict, report)
    if outcome.notes:
        advise("\n".join(["", *outcome.notes]), "yellow")
    say(f"\nVersion {outcome.version} is active. {_spent(outcome)}")
    if outcome.verdict == "approved" and (written := _written_files(proposal, agent)):
        say(f"The change is in {', '.join(written)}, for you to commit.")
    table(None, [("Full report", f"asi report {proposal.id}"), *report.commands.items()], unbroken=2)


def _written_files(proposal: Proposal, agent: Agent) -> list[str]:
    paths = [name.removeprefix(FILE_PREFIX) for name in proposal.change.changes if name.startswith(FILE_PREFIX)]
    return [path for path in paths if path not in agent.unwritten_files]


def _show_verdict(verdict: Verdict, report: Report) -> None:
    say()
    table(None, [(result.gate, result.outcome, for_cli(result.reason)) for result in verdict.gates], unbroken=2)
    for note in verdict.notes:
        advise(note, "dim")
    if verdict.decision == "approved":
        return
    for title, rows in report.case_groups.items():
        if title != "Unchanged":
            say(f"\n{title} ({len(rows)})", "bold")
            show_case_rows(rows[:CASES_IN_A_REVIEW])
    if verdict.decision == "review":
        advise(f"\n{verdict.recommendation}", "bold")


def show_case_rows(rows: Sequence[CaseRow]) -> None:
    header = ["input", *["expected"] * any(row.expected for row in rows), "baseline", "candidate"]
    texts = ([row.input, *[row.expected] * ("expected" in header), *_from_where_they_part(row)] for row in rows)
    table(header, ([shorten(text, LONGEST_CELL) for text in cells] for cells in texts), unbroken=0)


def _from_where_they_part(row: CaseRow) -> tuple[str, str]:
    shared = sum(takewhile(bool, map(str.__eq__, row.before, row.after)))
    start = row.before.rfind(" ", 0, max(0, shared - LONGEST_CELL // 6))
    if start < 0 or max(len(row.before), len(row.after)) <= LONGEST_CELL:
        return row.before, row.after
    return f"…{row.before[start:]}", f"…{row.after[start:]}"


def show_trial(test: LiveTest | None) -> None:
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


def _spent(outcome: Outcome) -> str:
    on_user = f" Of that, the simulated user took {outcome.user_usage}." if outcome.user_usage.calls else ""
    return f"Spent {outcome.usage}.{on_user}"
