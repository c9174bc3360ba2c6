"""How insights look in a terminal."""

from collections.abc import Sequence

from agent_self_improvement.cli.output.terminal import say, table
from agent_self_improvement.contracts.stored.insights import Frequency, Insight
from agent_self_improvement.text.formatting import counted, shorten
from agent_self_improvement.traces.runs import Runs

VERSIONS_LISTED, RUNS_SHOWN = 3, 5


def show_insights(insights: Sequence[Insight], *, has_runs: bool) -> None:
    if not insights:
        say("Nothing was found." if has_runs else "There are no runs yet. Import some: asi runs import FILE")
        return
    say(f"In {counted(max(each.conversations for each in insights), 'conversation')}:")
    has_trend = any(len(each.trend) > 1 or each.status != "open" for each in insights)
    rows = [(each.id, _count(each), each.title, *[_trend(each)] * has_trend) for each in insights]
    table(("insight", "count", "what goes wrong", *["by version"] * has_trend), rows, unbroken=2)
    unfixed = [each for each in insights if each.status in ("open", "reopened")]
    if worst := min(unfixed, key=lambda each: each.is_a_symptom, default=None):
        say(f"Next: asi insights {worst.id}, or asi improve --insight {worst.id}")


def show_insight(insight: Insight, runs: Runs) -> None:
    say(insight.title, "bold")
    rows = [("status", insight.status), ("count", _share_of(insight))]
    rows += [(f"version {each.version}", _share_of(each)) for each in insight.trend if len(insight.trend) > 1]
    if insight.before_fix and insight.since_fix:
        since = _share_of(insight.since_fix) if insight.since_fix.conversations else "no conversations checked yet"
        rows += [("before the fix", _share_of(insight.before_fix)), (f"since version {insight.fixed_in}", since)]
    table(None, rows)
    for run in map(runs.get, insight.run_ids[:RUNS_SHOWN]):
        comments = (each.comment or each.correction for each in runs.feedback_on(run.id))
        lines = [("input", run.input), ("output", run.error or run.output)]
        say(f"\n{run.id}", "dim")
        table(
            None, [(name, shorten(text, 200)) for name, text in (*lines, *(("comment", it) for it in comments if it))]
        )
    if (more := len(insight.run_ids) - RUNS_SHOWN) > 0:
        say(f"\n--json lists {counted(more, 'more run')}. To see one whole: asi runs RUN")


def _count(frequency: Frequency) -> str:
    if frequency.is_estimate:
        return f"about {frequency.count:,} ({frequency.low:,} to {frequency.high:,})"
    return f"{frequency.count:,}"


def _share_of(frequency: Frequency) -> str:
    return f"{_count(frequency)} of {counted(frequency.conversations, 'conversation')}, {_percent(frequency)}"


def _percent(frequency: Frequency) -> str:
    return "under 1%" if 0 < frequency.share < 0.005 else f"{frequency.share:.0%}"


def _trend(insight: Insight) -> str:
    shares = ", ".join(f"v{each.version} {_percent(each)}" for each in insight.trend[-VERSIONS_LISTED:])
    state = {"open": "", "fixed": f" (fixed in v{insight.fixed_in})"}.get(insight.status, f" ({insight.status})")
    return shares + state
