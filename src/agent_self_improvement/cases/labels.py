"""Turns the expected answer in feedback into a case. An untrusted end user's label is filtered and not held out."""

from dataclasses import dataclass

from agent_self_improvement.cases import split
from agent_self_improvement.cases.run_cases import content_of, label_of
from agent_self_improvement.contracts.cases import Case, CaseContent
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import CaseReader
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.images import described_input
from agent_self_improvement.contracts.proposals import OPERATOR
from agent_self_improvement.contracts.runs import Feedback, Run
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.text.personal import without_personal_details


@dataclass(frozen=True)
class Labels:
    settings: Settings
    reader: CaseReader

    def file(self, uow: UnitOfWork, feedback: Feedback, run: Run, asked: CaseContent) -> str:
        """Stores the label as a case if it qualifies, and returns a sentence that says what happened."""
        is_trusted = feedback.user is None or self.settings.feedback.trust_end_users
        try:
            self._require_eligible(uow, feedback, run)
            content = self._content(uow, feedback, run)
            if is_trusted:
                uow.runs.mark_labelled(run.id)
                uow.draws.mark_labelled(run.id)
            self._remove_superseded(uow, content, by_operator=feedback.user is None)
        except InputError as reason:
            return f"It makes no new case: {reason}"
        split.make_room(uow, self.settings.evidence)
        (place,) = split.place([content], uow.cases, self.settings.evidence, can_hold_out=is_trusted, originals=[asked])
        label = label_of(uow, run, asked, by_user=feedback.user is not None, is_trusted=is_trusted)
        case = Case(**dict(content), id=CaseId.of(content.stamp), group=place.group, split=place.split, label=label)
        uow.cases.add([case])
        split.note_change(uow, "case.labelled", case.id, OPERATOR if feedback.user is None else "user")
        split.renew_if_due(uow, self.settings.evidence)
        return f"It is now the case {case.id}."

    def is_missing(self, uow: UnitOfWork, feedback: Feedback, run: Run) -> bool:
        """Whether the feedback qualifies as a case and no stored case asks the same question."""
        try:
            self._require_eligible(uow, feedback, run)
            return not _same_question(uow, self._content(uow, feedback, run))
        except InputError:
            return False

    def _require_eligible(self, uow: UnitOfWork, feedback: Feedback, run: Run) -> None:
        limit = self.settings.feedback.labels_a_user
        if run.parent or run.workflow:
            raise InputError("cases test the main workflow, and this run was a child or ran another.")
        if feedback.user is None:
            return
        if feedback.user != run.user:
            raise InputError("the run was not this user's.")
        if sum(bool(case.label and case.label.by_user) for case in uow.cases.of_user(feedback.user)) >= limit:
            raise InputError(f"this user has given {limit} already (feedback.labels_a_user).")

    def _content(self, uow: UnitOfWork, feedback: Feedback, run: Run) -> CaseContent:
        asked, expected = content_of(uow, run, anonymous=feedback.user is not None), feedback.expected or ""
        if feedback.user is not None:
            expected = without_personal_details(expected)
        (content,) = self.reader.read([{"input": described_input(asked), "expected": expected}]).cases
        context = {
            name: getattr(asked, name) for name in ("input", "images", "variables", "history", "recordings", "brief")
        }
        return content.model_copy(update=context)

    def _remove_superseded(self, uow: UnitOfWork, content: CaseContent, *, by_operator: bool) -> None:
        """Removes earlier labels from traffic that the operator's replaces.

        Raises InputError if a stored case must stay.
        """
        existing = _same_question(uow, content)
        for case in [*existing, *uow.cases.by_ids([CaseId.of(content.stamp)]).values()]:
            agrees = case.wanted.strip().casefold() == content.wanted.strip().casefold()
            if not by_operator or case.label is None or case.golden or case.tags or (agrees and not case.label.by_user):
                contradiction = f"it contradicts {case.id}. To change that: asi cases edit {case.id}"
                raise InputError(f"it repeats {case.id}." if agrees else contradiction)
        for case in existing:
            uow.cases.remove(case.id)
            uow.results.forget(case.id)


def _same_question(uow: UnitOfWork, content: CaseContent) -> list[Case]:
    groups = [placement.group for placement in uow.cases.placements(split.keys_of(content)).values()]
    labelled = (case for case in uow.cases.in_groups(groups) if not (case.is_open or case.insight))
    return [case for case in labelled if case.question == content.question]
