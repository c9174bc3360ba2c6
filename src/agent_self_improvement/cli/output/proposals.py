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
from agent_self_improvement.contracts.budget import dollars
from agent_self_improvement.contracts.components.reporting import CaseRow, Report
from agent_self_improvement.contracts.proposals import Proposal, Verdict
from agent_self_improvement.contracts.stored.ab_tests import LiveTest
from agent_self_improvement.contracts.stored.cycles import Cycle
from agent_self_improvement.feedback.trends import Trend
from agent_self_improvement.ops.status import Status
from agent_self_improvement.proposals.ab_tests import pairing
from agent_self_improvement.proposals.outcome import Outcome
from agent_self_improvement.text.formatting import counted, shorten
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
    table(None, [("Full report", f"asi report {proposal.id}"), *report.commands.items()], unbroken=2)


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


def show_cycles(cycles: Sequence[Cycle]) -> None:
    if not cycles:
        say("No cycles yet. `asi worker` starts one when there are new cases, or ratings fall.")
        return
    rows = [
        (
            f"{each.started_at.astimezone():%m-%d %H:%M}",
            each.verdict or "unfinished",
            each.proposal_id or "",
            each.usage,
            each.trigger,
        )
        for each in cycles
    ]
    table(("when", "verdict", "proposal", "spent", "why"), rows, unbroken=4)


def show_trends(title: str, trends: Sequence[Trend]) -> None:
    rows = [
        (
            *(each.name, f"{each.runs:,}", f"{each.success:.0%}"),
            "" if each.rating is None else f"{each.rating:.2f} ({each.rated:,})",
            *(f"{each.tokens:,.0f}", "" if each.usd is None else dollars(each.usd)),
            *("" if each.seconds is None else f"{each.seconds:.1f}", f"{each.score:.2f}"),
        )
        for each in trends
    ]
    table((title, "runs", "success", "rating", "tokens", "cost", "seconds", "score"), rows, unbroken=8)


def _run_rows(status: Status) -> list[tuple[str, str]]:
    imported = [("imported", str(status.imported))] if status.imported else []
    return (
        imported
        if imported and status.doing == status.imported
        else [("runs", str(status.doing or "none yet")), *imported]
    )


def show_status(status: Status) -> None:
    basis = "the starting point" if status.version == 1 else "proven" if status.proven else "unproven"
    learned = (status.examples, "example"), (status.rules, "rule"), (status.shared_facts, "shared fact")
    rows = [
        ("version", f"{status.version} ({basis})"),
        ("model", status.model),
        ("scorer", status.scorer),
        ("tools", ", ".join(status.tools) or "none"),
        *_run_rows(status),
        ("learned", ", ".join(counted(*each) for each in learned)),
        ("cases", f"{status.learn_cases:,} to learn from, {status.heldout_cases:,} held out"),
        ("tests", f"{counted(status.failed_tries, 'failed test')} on the held-out cases"),
        *(("running", str(job)) for job in status.running),
        *(("live", news) for news in status.live),
        *(("next", for_cli(step)) for step in status.next_steps),
    ]
    table(None, rows)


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
