"""Prints cases and scorecards."""

from collections.abc import Sequence

from agent_self_improvement.cases.collection import Withdrawal
from agent_self_improvement.cases.importing import Imported
from agent_self_improvement.cli.advice import for_cli
from agent_self_improvement.cli.output.terminal import advise, say, table
from agent_self_improvement.contracts.cases import Case, SuspectLabel
from agent_self_improvement.contracts.evaluation import Scorecard
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.reports.scores.scorecards import pass_k_in_words
from agent_self_improvement.text.formatting import counted, shorten
from agent_self_improvement.views.evals import ScorecardView

MOST_SLICES = 15
MOST_LISTED = 5
MOST_MESSAGES = 12
SPEAKERS = {"user": "user", "assistant": "agent", "tool": "tool"}


def show_cases(cases: Sequence[Case]) -> None:
    rows = [
        (
            case.id,
            case.split,
            shorten(case.asked, 60),
            shorten(case.wanted, 40),
            " ".join(["golden", *case.tags] if case.golden else case.tags),
        )
        for case in cases
    ]
    table(
        ("id", "split", "input", "expected", "tags"),
        rows,
        unbroken=2,
        if_empty="No cases yet. Add some with: asi cases add FILE",
    )


def show_suspect_labels(suspects: Sequence[SuspectLabel]) -> None:
    if not suspects:
        say("No label looks wrong.")
        return
    rows = [
        (each.case.id, shorten(each.case.asked, 60), shorten(each.case.wanted, 40), each.reason) for each in suspects
    ]
    table(("id", "input", "expected", "why"), rows, unbroken=1)
    say("The optimizer leaves these out. To correct one, or confirm it: asi cases edit ID --expected TEXT", "dim")


def show_import(imported: Imported) -> None:
    sides = f" ({imported.learn:,} to learn from, {imported.heldout:,} held out)" if imported.added else ""
    say(f"Added {counted(imported.added, 'case')}{sides}, and skipped {counted(imported.duplicates, 'duplicate')}.")
    columns = (name if name == role else f"{name} as {role}" for name, role in imported.columns.items())
    say(f"Columns: {', '.join(columns)}", "dim")
    table(("input", "expected"), [[*row.values()] for row in imported.sample], unbroken=0)
    for note in imported.notes:
        advise(note, "yellow")
    if 2 * imported.groups < imported.added:
        say(
            f"They count as only {counted(imported.groups, 'case')} in a test: those that share an input, "
            "a first turn or a conversation are one. Put what tells them apart in the input.",
            "yellow",
        )
    if imported.unanswered:
        say(f"{counted(imported.unanswered, 'case')} came with no expected answer, which most scorers need.", "yellow")
    if imported.removed:
        named = ", ".join(case.id for case in imported.removed_sample[:MOST_LISTED])
        say(f"This brought back {counted(imported.removed, 'case')} that you had removed, such as {named}.", "yellow")
    for conflict in imported.conflicts[:MOST_LISTED]:
        say(f"The same input has different answers in {', '.join(conflict)}. Edit or remove the wrong one.", "yellow")
    if len(imported.conflicts) > MOST_LISTED:
        say(f"So do {len(imported.conflicts) - MOST_LISTED} more inputs.", "yellow")
    if scorer := imported.suggested_scorer:
        say(
            f'The {scorer} scorer suits these answers better. To use it, set scorer = "{scorer}" in asi.toml.', "yellow"
        )


def show_withdrawal(verb: str, withdrawal: Withdrawal) -> None:
    say(f"{verb} {withdrawal.case.id} ({withdrawal.case.split}).")
    if withdrawal.was_example:
        say("It is no longer shown as an example, in any version.")
    if withdrawal.rules:
        say(f"Withdrew the rules drawn from it: {', '.join(withdrawal.rules)}.")


def show_scorecard(card: Scorecard, worst: int) -> None:
    if card.score is None:
        return
    say(f"{card.subject} scores {card.score:.1%} on {counted(card.cases - card.errors, 'case')}.", "bold")
    if len(card.pass_k) > 1:
        say(pass_k_in_words(card))
    say(f"Spent {card.usage}.", "dim")
    if card.user_usage.calls:
        say(f"Of that, the simulated user took {card.user_usage}.", "dim")
    for message, count in ScorecardView.of(card).error_messages.items():
        advise(f"{counted(count, 'error')}, left out of the score: {message}", "yellow")
    if card.slices:
        say()
        table(
            ("slice", "score", "cases"),
            [(part.name, f"{part.score:.1%}", part.cases) for part in card.slices[:MOST_SLICES]],
        )
    if missed := card.worst(worst):
        say("\nThe worst cases:", "bold")
        for graded in missed:
            case, result = graded.case, graded.evaluation
            rows = {
                "input": case.input if not case.is_conversation else "",
                "scenario": case.scenario,
                "expected": case.wanted,
                "got": "" if case.is_conversation else result.answer or "(nothing)",
                "why": for_cli(result.reason),
            }
            say(f"{case.id}, score {result.score:.2g}", "dim")
            table(None, [(f"  {name:<8}", shorten(text, 240)) for name, text in rows.items() if text])
            if case.is_conversation and (trajectory := card.trajectory(result)):
                _show_conversation(trajectory.turns)


def _show_conversation(turns: Sequence[Message]) -> None:
    lines = [(f"  {SPEAKERS[it.role]:<8}", shorten(it.text + "".join(map(str, it.calls)), 240)) for it in turns]
    if (extra := len(lines) - MOST_MESSAGES) > 1:
        note = f"({extra} more. To read them all, use --transcripts FILE.)"
        lines[MOST_MESSAGES // 2 : -MOST_MESSAGES // 2] = [("", note)]
    table(None, lines)
