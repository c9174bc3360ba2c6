"""Turns every run, rated or not, into an open case: one with no expected answer.

Runs are not selected by their answers, so these cases are an unbiased sample for the held-out test.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

from agent_self_improvement.cases import split
from agent_self_improvement.cases.run_cases import content_of, label_of, latest_answered
from agent_self_improvement.cases.visibility import own_feedback
from agent_self_improvement.contracts.artifacts import EXAMPLES, ExampleSet
from agent_self_improvement.contracts.cases import Case, CaseContent, CaseRef, Placement, Reception, TrafficLabel
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.improvement import Proposal
from agent_self_improvement.contracts.owners import is_the_operators
from agent_self_improvement.contracts.persistence import UnitOfWork
from agent_self_improvement.contracts.personal import without_personal_details
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.text import shorten

RUNS_CONSIDERED = 5000
LONGEST_COMMENT = 1000


def gather(uow: UnitOfWork, settings: Settings, *, only_corrected: bool = False) -> None:
    """Adds a case for each new run, and updates the ratings of existing cases.

    Without a rubric these cases cannot be scored, but a proposer can still read the corrected ones.
    """
    runs = {run.id: run for run in reversed(latest_answered(uow, RUNS_CONSIDERED))}
    if only_corrected:
        heard = uow.runs.feedback_by_run(runs).items()
        runs = {run_id: runs[run_id] for run_id, said in heard if any(each.correction for each in said)}
    if not runs:
        return
    stored = split.every_case(uow)
    added = _add(uow, settings, _new_runs(uow, settings, [*runs.values()], stored))
    changed = 0
    for case in (*stored, *added):
        if not (case.label and case.is_open and (run := runs.get(case.label.run_id))):
            continue
        if (current := _with_reception(uow, settings, case, case.label, run)) != case:
            uow.cases.replace(current)
            changed += 1
    if added or changed:
        split.note_change(uow, "cases.gathered", str(len(added)), "pipeline")
        split.renew_if_due(uow, settings.evidence)


def drop_expired(uow: UnitOfWork) -> None:
    """Deletes open cases whose runs are gone, unless a rule or an example was derived from them."""
    sources = {ref.id for proposal in uow.proposals.all() for ref in _source_cases(proposal)}
    for case in split.every_case(uow):
        if case.label and case.is_open and case.id not in sources and uow.runs.state(case.label.run_id) is None:
            uow.cases.remove(case.id)
            uow.results.forget(case.id)


def _source_cases(proposal: Proposal) -> list[CaseRef]:
    examples = proposal.change.changes.get(EXAMPLES)
    shown = examples.cases if isinstance(examples, ExampleSet) else ()
    return [] if proposal.status == "rejected" else [*shown, *chain.from_iterable(proposal.sources.values())]


def _new_runs(
    uow: UnitOfWork, settings: Settings, runs: Sequence[Run], stored: Sequence[Case]
) -> list[tuple[Run, CaseContent]]:
    """Picks one run for each question, preferring a rated one. A user's earliest runs fill their quota."""
    asked, gathered = {case.question for case in stored}, uow.cases.placements([run.id for run in runs])
    shares = Counter(case.label.user for case in stored if case.label and case.is_open)
    chosen: dict[str, tuple[Run, CaseContent]] = {}
    for listed in runs:
        is_capped = listed.user is not None and shares[listed.user] >= settings.feedback.labels_a_user
        if is_capped or listed.id in gathered or (run := uow.runs.get(listed.id)) is None:
            continue
        content = content_of(uow, run, anonymous=not is_the_operators(run))
        if (question := content.question) in asked:
            continue
        if question not in chosen or (uow.runs.feedback(run.id) and not uow.runs.feedback(chosen[question][0].id)):
            chosen[question] = run, content
            shares[run.user] += 1
    return [*chosen.values()]


def _add(uow: UnitOfWork, settings: Settings, new: Sequence[tuple[Run, CaseContent]]) -> list[Case]:
    originals = [content_of(uow, run, anonymous=False) for run, _ in new]
    places = split.place([content for _, content in new], uow.cases, settings.evidence, originals=originals)
    cases = []
    for (run, content), place in zip(new, places, strict=True):
        label = label_of(uow, run, content, by_user=False, is_trusted=False)
        label = label.model_copy(update={"reception": Reception(answer="")})  # That makes the case an open one.
        cases.append(Case(**dict(content), id=CaseId.of(run.id), group=place.group, split=place.split, label=label))
        # A placement outlives its case, so one that a person removes does not come back.
        uow.cases.place({run.id: Placement(group=place.group, split=place.split)})
    uow.cases.add(cases)
    return cases


def _with_reception(uow: UnitOfWork, settings: Settings, case: Case, label: TrafficLabel, run: Run) -> Case:
    """Copies the run's feedback onto its case. The operator's rating overrides the user's.

    In the learn split, a liked answer becomes the expected answer, so that it can serve as an example.
    """
    heard = (each for each in uow.runs.feedback(run.id) if None in (each.user, run.user) or each.user == run.user)
    said = sorted(heard, key=lambda each: each.user is None)
    ratings = [each.mark for each in said if each.mark is not None]
    # Erasing a user takes their cases, so only a user whose case it is may leave words in it.
    texts = (text for each in own_feedback(uow, run) for text in (each.comment, each.correction))
    remarks = " ".join(dict.fromkeys(filter(None, texts)))
    clean = str if is_the_operators(run) else without_personal_details
    reception = Reception(
        answer=clean(run.output),
        rating=ratings[-1] if ratings else None,
        comment=shorten(clean(remarks), LONGEST_COMMENT),
        version=run.version,
    )
    is_operators = ({each.user for each in said} or {run.user}) == {None} and not run.imported
    is_trusted = is_operators or settings.feedback.trust_end_users
    is_example = reception.is_liked and case.split == "learn" and not case.recordings
    label = label.model_copy(update={"reception": reception, "is_trusted": is_trusted})
    return case.model_copy(update={"label": label, "expected": reception.answer if is_example else None})
