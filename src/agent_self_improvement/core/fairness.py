"""Which labels can be proof. People mostly label mistakes, and on those any change looks like a gain."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.persistence import UnitOfWork

FAIR_SHARE, FEWEST_LABELS = 0.95, 20


def biased_among(cases: Sequence[Case], uow: UnitOfWork) -> list[Case]:
    """Those from traffic, unless nearly all runs around them were labelled, or they were drawn at random."""
    labelled = [(case, case.label) for case in cases if case.label and not case.is_open]
    stretches = uow.runs.labelled_in({label.stretch for _, label in labelled})
    fair = {stretch for stretch, counts in stretches.items() if _is_nearly_all(*counts)}
    drawn = _fair_draws(uow.draws.all()) if labelled else set()
    return [
        case for case, label in labelled if not (label.is_trusted and (label.stretch in fair or label.run_id in drawn))
    ]


def _fair_draws(draws: Mapping[RunId, bool]) -> set[RunId]:
    """The longest opening stretch of them that is nearly all labelled. Past it, a person has been choosing."""
    counts = enumerate(accumulate(draws.values(), initial=0))
    return set([*draws][: max((drawn for drawn, labelled in counts if _is_nearly_all(labelled, drawn)), default=0)])


def _is_nearly_all(labelled: int, runs: int) -> bool:
    return labelled >= max(FEWEST_LABELS, FAIR_SHARE * runs)
