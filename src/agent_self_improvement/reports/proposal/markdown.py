"""The report as Markdown."""

from collections.abc import Iterator, Sequence

from agent_self_improvement.contracts.components.reporting import Line, Report, SideBySide
from agent_self_improvement.contracts.stored.search import SearchSummary
from agent_self_improvement.reports.markup import LONGEST_CELL, case_table, code, fenced, table
from agent_self_improvement.reports.proposal.plot import Plot
from agent_self_improvement.text.formatting import points, shorten

PLOT_WIDTH = 41
MOST_CONVERSATIONS, MOST_LINES = 3, 8


class MarkdownRenderer:
    def render(self, report: Report) -> str:
        return "\n\n".join(_blocks(report)) + "\n"


def _blocks(report: Report) -> Iterator[str]:
    proposal, verdict = report.proposal, report.proposal.verdict
    candidate = f"version {report.candidate}" if report.candidate else "not activated"
    yield f"## {report.standing}: {code(proposal.rationale)}"
    yield f"**{proposal.summary}**"
    yield f"Baseline: version {report.baseline} · Candidate: {candidate} · By {proposal.author} · `{proposal.id}`"
    if proposal.ruling:
        yield code(str(proposal.ruling))
    elif verdict and proposal.status == "review":
        yield verdict.recommendation
    if verdict and (plot := Plot.of(verdict.experiment)):
        yield f"{plot.comparisons[0]}."
        yield fenced(_drawn(plot), "text")
        yield from verdict.notes
    yield "### The change"
    yield fenced((line for part in report.diff for line in (f"@@ {part.name} @@", *part.lines[1:])), "diff")
    if verdict:
        yield "### Gates"
        yield table(("Gate", "Outcome", "Reason"), ((g.gate, g.outcome, code(g.reason)) for g in verdict.gates))
        yield f"The job that reached this verdict cost {verdict.usage}."
    if proposal.account:
        yield from _search(proposal.account)
    for title, rows in report.case_groups.items():
        if title != "Unchanged":
            texts = [(row.input, row.expected, row.before, row.after) for row in rows]
            yield case_table(title, ("Input", "Expected", "Baseline", "Candidate"), texts)
            talks = [(row.case_id, row.conversations) for row in rows if row.conversations]
            for case_id, talk in talks[:MOST_CONVERSATIONS]:
                yield from _conversations(case_id, talk)
    if report.commands:
        yield "\n".join(f"- {action}: `{command}`" for action, command in report.commands.items())


def _conversations(case_id: str, talk: SideBySide) -> Iterator[str]:
    """Only the turns where they part and the last, as a pull request's comment has little room."""

    def cell(lines: Sequence[Line]) -> str:
        return "<br>".join(f"{line.kind}: {code(shorten(line.text, LONGEST_CELL))}" for line in lines[:MOST_LINES])

    shown = sorted({talk.parts_at or 1, talk.calls_part_at or len(talk.turns), len(talk.turns)})
    rows = [(str(number), cell(talk.turns[number - 1].before), cell(talk.turns[number - 1].after)) for number in shown]
    reasons = (code(shorten(reason, LONGEST_CELL)) for reason in (talk.before_reason, talk.after_reason))
    yield f"`{case_id}`: {talk.summary}"
    yield table(("Turn", "Baseline", "Candidate"), [*rows, ("Why", *reasons)])


def _search(account: SearchSummary) -> Iterator[str]:
    yield "### How it was found"
    diagnosis = f"{account.diagnosis}. " if account.diagnosis.cases else ""
    yield f"{diagnosis}The search cost {account.usage}."
    if account.edits:
        yield "\n".join(f"- {code(str(edit))}" for edit in account.edits)
    rows = ((it.status, code(it.rationale), points(it.gain), str(it.cases), str(it.usage)) for it in account.ideas)
    yield table(("Status", "Change", "Points", "Learn cases", "Cost"), rows)


def _drawn(plot: Plot) -> Iterator[str]:
    def column(gain: float) -> int:
        return round(plot.position(gain) * (PLOT_WIDTH - 1))

    for side in plot.comparisons:
        line = ["─" if column(side.low) <= at <= column(side.high) else " " for at in range(PLOT_WIDTH)]
        line[column(0)] = "┊"
        line[column(side.gain)] = "●"
        name = "sample" if side.is_fixed_sample else side.side
        yield f"{name:<9}{plot.ticks[0]:+4d} {''.join(line)} {plot.ticks[-1]:+d}"
    yield " " * (14 + column(0)) + "0 points"
