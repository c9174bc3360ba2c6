"""Prints the result of the regression check."""

from agent_self_improvement.cli.advice import for_cli
from agent_self_improvement.cli.output.terminal import say, table
from agent_self_improvement.experiments.regression.scorecard import ChangeKind, ComparedScorecard
from agent_self_improvement.reports.scores.regression import fields_of
from agent_self_improvement.text.formatting import shorten

MOST_SHOWN = 20
STYLES: dict[ChangeKind, str] = {"broken": "red", "fixed": "green", "error": "yellow"}


def show_comparison(card: ComparedScorecard, has_passed: bool) -> None:
    say(f"{'Passed' if has_passed else 'Failed'}: {card.headline}", "bold green" if has_passed else "bold red")
    for kind, style in STYLES.items():
        changes = card.of_kind(kind)
        for change in changes[:MOST_SHOWN]:
            say(f"\n{change.case.id}", style)
            rows = fields_of(change) | ({"why": for_cli(change.reason)} if change.reason else {})
            table(None, [(f"  {name:<8}", shorten(text, 240)) for name, text in rows.items()])
        if len(changes) > MOST_SHOWN:
            say(f"\nAnd {len(changes) - MOST_SHOWN:,} more. --json lists them all.", style)
    say("\n".join(["", *card.remarks]), "dim")
