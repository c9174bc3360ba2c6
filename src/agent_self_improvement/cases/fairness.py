"""Which labels can be proof. People mostly label mistakes, and on those any change looks like a gain."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate

from agent_self_improvement.contracts.cases import Case, LabelCount, TrafficLabel
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.persistence import UnitOfWork
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.text import words

FAIR_SHARE, FEWEST_LABELS = 0.95, 20
FLOOD = 5
"""Fewer runs than this cannot void a stretch."""
RUNS_COMPARED = 5000


def biased_among(cases: Sequence[Case], uow: UnitOfWork) -> list[Case]:
    """Those from traffic, unless nearly all runs around them were labelled, or they were drawn at random."""
    labelled = [(case, case.label) for case in cases if case.label and not case.is_open]
    stretches = defaultdict(list)
    for count in uow.runs.labelled_in({label.stretch for _, label in labelled}):
        stretches[count.stretch].append(count)
    drawn = _fair_draws(uow.draws.all()) if labelled else set()

    def is_fair(label: TrafficLabel) -> bool:
        return label.run_id in drawn or _is_fair_for(label.user, stretches[label.stretch])

    return [case for case, label in labelled if not (label.is_trusted and is_fair(label))]


def logged_mistakes(cases: Sequence[Case], uow: UnitOfWork) -> list[Case]:
    """Those that came in a file and repeat stored runs, if most of those runs went wrong.

    Nothing says how a file was chosen, and that is how an export of mistakes looks. A file that covers nearly all of
    this agent's own runs has chosen nothing.
    """
    runs = [run for run in uow.runs.latest(RUNS_COMPARED) if run.status == "completed" and not run.parent]
    by_id, by_input = {run.id: run for run in runs}, {_key(run.input): run for run in runs}
    found = [(c, by_id.get(c.label.run_id) if c.label else by_input.get(_key(c.input))) for c in cases if runs]
    imported = [(case, run) for case, run in found if run and run.imported]
    served = [(case, run) for case, run in found if run and not run.imported and not case.label]
    covered = sum(not run.imported for _, run in found if run)
    if _is_nearly_all(covered, sum(not run.imported for run in by_input.values())):
        served = []
    picked = []
    for source in (imported, served):
        wrong = sum(_went_wrong(case, run) for case, run in source)
        if len(source) >= FEWEST_LABELS and 2 * wrong > len(source):
            picked += [case for case, _ in source]
    return picked


def names(text: str, phrase: str) -> bool:
    """Whether the text holds the phrase, as whole words."""
    said = " ".join(words(phrase))
    return bool(said) and f" {said} " in f" {' '.join(words(text))} "


def _key(text: str) -> str:
    return text.strip().casefold()


def _went_wrong(case: Case, run: Run) -> bool:
    if case.reception:
        return case.reception.is_disliked
    return case.expected is not None and case.expected_text != run.output and not names(run.output, case.expected_text)


def _is_fair_for(user: str | None, counts: Sequence[LabelCount]) -> bool:
    """One end user may be left out whole, so that a flood from them does not void everyone else's labels."""
    labelled, runs = sum(each.labelled for each in counts), sum(each.runs for each in counts)
    others = (each for each in counts if each.user not in (None, user) and each.runs >= FLOOD)
    return _is_nearly_all(labelled, runs) or any(
        _is_nearly_all(labelled - each.labelled, runs - each.runs) for each in others
    )


def _fair_draws(draws: Mapping[RunId, bool]) -> set[RunId]:
    """The longest opening stretch of them that is nearly all labelled. Past it, a person has been choosing."""
    counts = enumerate(accumulate(draws.values(), initial=0))
    return set([*draws][: max((drawn for drawn, labelled in counts if _is_nearly_all(labelled, drawn)), default=0)])


def _is_nearly_all(labelled: int, runs: int) -> bool:
    return labelled >= max(FEWEST_LABELS, FAIR_SHARE * runs)
