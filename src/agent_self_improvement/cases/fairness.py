"""Detects selection bias in labels. People mostly label mistakes, and on those any change looks like a gain.

Label coverage is counted by block: a hundred consecutive runs.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate

from agent_self_improvement.contracts.cases import Case, LabelCount, TrafficLabel
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.images import described_input
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.text.words import has_phrase

FAIR_SHARE, FEWEST_LABELS = 0.95, 20
FLOOD_RUNS = 5
"""A user needs this many runs in a block to be left out of its label coverage."""
RUNS_COMPARED = 5000


def biased_among(cases: Sequence[Case], uow: UnitOfWork) -> list[Case]:
    """Returns the cases from traffic whose labels may be biased.

    A trusted label is unbiased if its run was sampled at random, or if nearly all runs around it were labelled too.
    """
    labelled = [(case, case.label) for case in cases if case.label and not case.is_open]
    blocks = defaultdict(list)
    for count in uow.runs.labelled_in({label.stretch for _, label in labelled}):
        blocks[count.block].append(count)
    drawn = _fair_draws(uow.draws.all()) if labelled else set()

    def is_fair(label: TrafficLabel) -> bool:
        return label.run_id in drawn or _is_fair_for(label.user, blocks[label.stretch])

    return [case for case, label in labelled if not (label.is_trusted and is_fair(label))]


def logged_mistakes(cases: Sequence[Case], uow: UnitOfWork) -> list[Case]:
    """Returns the imported cases that repeat stored runs, if most of those runs went wrong.

    A file does not say how its rows were chosen, and this is what an export of mistakes looks like. A file that covers
    nearly all of the agent's own runs is not a selection, so it is exempt.
    """
    runs = [run for run in uow.runs.latest(RUNS_COMPARED) if run.status == "completed" and not run.parent]
    by_id, by_input = {run.id: run for run in runs}, {_key(described_input(run)): run for run in runs}
    found = [
        (c, by_id.get(c.label.run_id) if c.label else by_input.get(_key(described_input(c)))) for c in cases if runs
    ]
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


def _key(text: str) -> str:
    return text.strip().casefold()


def _went_wrong(case: Case, run: Run) -> bool:
    if case.reception:
        return case.reception.is_disliked
    return (
        case.expected is not None
        and case.expected_text != run.output
        and not has_phrase(run.output, case.expected_text)
    )


def _is_fair_for(user: str | None, counts: Sequence[LabelCount]) -> bool:
    """Whether nearly all runs are labelled. One other end user may be ignored, so that a flood does not void labels."""
    labelled, runs = sum(each.labelled for each in counts), sum(each.runs for each in counts)
    others = (each for each in counts if each.user not in (None, user) and each.runs >= FLOOD_RUNS)
    return _is_nearly_all(labelled, runs) or any(
        _is_nearly_all(labelled - each.labelled, runs - each.runs) for each in others
    )


def _fair_draws(draws: Mapping[RunId, bool]) -> set[RunId]:
    """Returns the longest prefix of the random sample that is nearly all labelled. Later labels were hand-picked."""
    counts = enumerate(accumulate(draws.values(), initial=0))
    return set([*draws][: max((drawn for drawn, labelled in counts if _is_nearly_all(labelled, drawn)), default=0)])


def _is_nearly_all(labelled: int, runs: int) -> bool:
    return labelled >= max(FEWEST_LABELS, FAIR_SHARE * runs)
