"""Turns every run, rated or not, into an open case: one with no expected answer.

Runs are not selected by their answers, so these cases are an unbiased sample for the held-out test.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain

from agent_self_improvement.cases import split
from agent_self_improvement.cases.run_cases import content_of, label_of, latest_answered
from agent_self_improvement.contracts.artifacts import EXAMPLES, ExampleSet
from agent_self_improvement.contracts.cases import Case, CaseContent, CaseRef, Reception, TrafficLabel
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.ids import CaseId, RunId
from agent_self_improvement.contracts.images import described_input
from agent_self_improvement.contracts.proposals import Proposal
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.runs import Feedback, Run, heard_on, is_the_operators
from agent_self_improvement.contracts.settings import EvidenceSettings, Settings
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.text.personal import without_personal_details

RUNS_CONSIDERED = 5000
LONGEST_COMMENT = 1000

Heard = Mapping[RunId, Sequence[Feedback]]


def gather(uow: UnitOfWork, settings: Settings, *, only_corrected: bool = False, keep_heldout: bool = False) -> None:
    """Adds a case for each new run, and updates the ratings of existing cases.

    Without a rubric these cases cannot be scored. A person can still compare answers on them, and a proposer can read
    the corrected ones. With `only_corrected` none is held out, as they were chosen for being mistakes.

    With `keep_heldout`, it adds a random sample that only fills the held-out set, so that no new set replaces it.
    """
    runs = {run.id: run for run in reversed(latest_answered(uow, RUNS_CONSIDERED))}
    heard = uow.runs.feedback_by_run(runs)
    if only_corrected:
        runs = {run_id: runs[run_id] for run_id, said in heard.items() if any(each.correction for each in said)}
    if not runs:
        return
    stored = split.every_case(uow)
    new = _new_runs(uow, settings, [*runs.values()], stored, heard)
    new = _sampled(new, _room(uow, settings.evidence)) if keep_heldout else new
    added, changed = _add(uow, settings, new, heard, can_hold_out=not only_corrected), 0
    for case in stored:
        if not (case.label and case.is_open and (run := runs.get(case.label.run_id))):
            continue
        if (current := _with_reception(settings, case, case.label, run, heard)) != case:
            uow.cases.replace(current)
            changed += 1
    if added or changed:
        split.note_change(uow, "cases.gathered", str(len(added)), "pipeline")
        if not keep_heldout:
            split.renew_if_due(uow, settings.evidence)


def heldout_to_gather(uow: UnitOfWork, settings: Settings) -> int:
    """About how many held-out inputs `gather` would add."""
    openers = {run.session or run.id: run for run in latest_answered(uow, RUNS_CONSIDERED)}.values()
    users = {split.keys_of(CaseContent(input=described_input(run)))[0]: run.user for run in openers}
    placed, evidence = uow.cases.placements(users), settings.evidence
    shares = Counter(user for key, user in users.items() if key not in placed)
    new = sum(count if user is None else min(count, settings.feedback.labels_a_user) for user, count in shares.items())
    return max(0, min(int(new * evidence.heldout_share), evidence.heldout_max - uow.cases.group_counts()["heldout"]))


def _room(uow: UnitOfWork, settings: EvidenceSettings) -> int:
    """How many new inputs it takes to fill the held-out set."""
    counts = uow.cases.group_counts()
    in_all = math.ceil(settings.heldout_max / settings.heldout_share)
    return max(0, in_all - sum(counts.values()), settings.heldout_max - counts["heldout"])


def _sampled(new: Sequence[tuple[Run, CaseContent]], count: int) -> list[tuple[Run, CaseContent]]:
    """Whole conversations, chosen by a hash of how they open."""
    chosen = set(sorted({content.opening for _, content in new}, key=lambda it: digest("sample", it))[:count])
    return [(run, content) for run, content in new if content.opening in chosen]


def drop_expired(uow: UnitOfWork) -> None:
    """Deletes open cases and insights' cases whose runs are gone, unless a rule or an example came from them."""
    sources = {ref.id for proposal in uow.proposals.all() for ref in _source_cases(proposal)}
    for case in split.every_case(uow):
        is_unlabelled = case.is_open or case.insight
        if case.label and is_unlabelled and case.id not in sources and uow.runs.state(case.label.run_id) is None:
            uow.cases.remove(case.id)
            uow.results.forget(case.id)


def _source_cases(proposal: Proposal) -> list[CaseRef]:
    examples = proposal.change.changes.get(EXAMPLES)
    shown = examples.cases if isinstance(examples, ExampleSet) else ()
    return [] if proposal.status == "rejected" else [*shown, *chain.from_iterable(proposal.sources.values())]


def _new_runs(
    uow: UnitOfWork, settings: Settings, runs: Sequence[Run], stored: Sequence[Case], heard: Heard
) -> list[tuple[Run, CaseContent]]:
    """Picks one run for each question, preferring a rated one. A user's earliest runs fill their quota."""
    asked, gathered = (
        {case.question for case in stored if not case.insight},
        uow.cases.placements([run.id for run in runs]),
    )
    shares = Counter(case.label.user for case in stored if case.label and case.is_open)
    chosen: dict[str, tuple[Run, CaseContent]] = {}
    for listed in runs:
        is_capped = listed.user is not None and shares[listed.user] >= settings.feedback.labels_a_user
        if is_capped or listed.id in gathered or (run := uow.runs.get(listed.id)) is None:
            continue
        if run.images:  # A case holds only text, and the answers to half of a question prove nothing.
            continue
        content = content_of(uow, run, anonymous=not is_the_operators(run))
        if (question := content.question) in asked:
            continue
        if question not in chosen or (heard.get(run.id) and not heard.get(chosen[question][0].id)):
            chosen[question] = run, content
            shares[run.user] += 1
    return [*chosen.values()]


def _add(
    uow: UnitOfWork, settings: Settings, new: Sequence[tuple[Run, CaseContent]], heard: Heard, *, can_hold_out: bool
) -> list[Case]:
    originals = [content_of(uow, run, anonymous=False) for run, _ in new]
    places = split.place(
        [content for _, content in new], uow.cases, settings.evidence, can_hold_out=can_hold_out, originals=originals
    )
    cases = []
    for (run, content), place in zip(new, places, strict=True):
        label = label_of(uow, run, content, by_user=False, is_trusted=False)
        case = Case(**dict(content), id=CaseId.of(run.id), group=place.group, split=place.split)
        cases.append(_with_reception(settings, case, label, run, heard))
    # A placement outlives its case, so one that a person removes does not come back.
    uow.cases.place({run.id: place for (run, _), place in zip(new, places, strict=True)})
    uow.cases.add(cases)
    return cases


def _with_reception(settings: Settings, case: Case, label: TrafficLabel, run: Run, heard: Heard) -> Case:
    """Copies the run's feedback onto its case. The operator's rating overrides the user's.

    In the learn split, a liked answer becomes the expected answer, so that it can serve as an example.
    """
    given = heard_on(run, heard.get(run.id, ()))
    said = sorted(given, key=lambda each: each.user is None)
    ratings = [each.mark for each in said if each.mark is not None]
    # Erasing a user takes their cases, so only a user whose case it is may leave words in it.
    texts = (text for each in given if each.user in (None, run.user) for text in (each.comment, each.correction))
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
