"""Prints how the agent is doing: its status, trends, cycles and calibration."""

from collections.abc import Sequence

from agent_self_improvement.cli.advice import for_cli
from agent_self_improvement.cli.output.terminal import say, table
from agent_self_improvement.contracts.budget import dollars
from agent_self_improvement.contracts.stored.cycles import Cycle
from agent_self_improvement.feedback.trends import Trend
from agent_self_improvement.ops.status import Status
from agent_self_improvement.runtime.confidence.calibration import Calibration
from agent_self_improvement.text.formatting import counted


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
        ("tests", f"{counted(status.failed_tries, 'test')} on the held-out cases that failed or did not finish"),
        *(("running", str(job)) for job in status.running),
        *(("live", news) for news in status.live),
        *(("next", for_cli(step)) for step in status.next_steps),
    ]
    table(None, rows)


def show_calibration(calibration: Calibration) -> None:
    say(str(calibration), "bold")
    if calibration.brier is not None:
        say(
            f"{calibration.right:.0%} were right. Out of sample, the Brier score is {calibration.brier:.3f}, "
            f"against {calibration.base_brier:.3f} for that share alone. Lower is better."
        )
    rows = [
        (f"{each.threshold:g}", f"{each.asks:.0%}", "-" if each.right is None else f"{each.right:.0%} of {each.kept:,}")
        for each in calibration.thresholds
    ]
    if rows:
        table(("threshold", "would ask", "the rest were right"), rows, unbroken=3)
    if calibration.threshold is not None:
        say(f"A run asks a person below {calibration.threshold:g}.")
    elif calibration.is_scoring:
        say("No run asks. To change that, set threshold under [confidence] in asi.toml.")
    else:
        say("Runs are not being scored. To start, set record = true under [confidence] in asi.toml.")
