"""Tracks what an author has been shown. Review and erasure cannot rely on the sources that a model cites."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from agent_self_improvement.contracts.artifacts import Rule, SystemMessage, Template, ToolDescription
from agent_self_improvement.contracts.cases import Case, CaseRef
from agent_self_improvement.contracts.evaluation import CaseResult
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.improvement import Draft, Submission, TextDraft
from agent_self_improvement.contracts.memory import terms_of
from agent_self_improvement.contracts.optimizers import Mutation
from agent_self_improvement.optimize.texts import Texts
from agent_self_improvement.versions.diff import describe

_TEXTS = Rule, SystemMessage, Template, ToolDescription


@dataclass
class Provenance:
    """One author's, over a whole search: what it learns in one round can shape what it writes in any later one."""

    author: str
    studied: set[CaseId] = field(default_factory=set)
    end_users: dict[CaseId, CaseRef] = field(default_factory=dict)
    times_shown: Counter[CaseId] = field(default_factory=Counter)
    is_untrusted: bool = False
    _from_tools: set[int] = field(default_factory=set)
    _from_cases: set[int] = field(default_factory=set)

    def note_cases(self, cases: Iterable[Case]) -> None:
        self.end_users |= {case.id: case.ref for case in cases if not case.is_the_operators}

    def note_shown(self, results: Sequence[CaseResult]) -> None:
        self.note_cases(result.case for result in results)
        for result in results:
            case, trajectory = result.case, result.evaluation.trajectory
            self.studied.add(case.id)
            self._from_cases |= terms_of(f"{case.input} {case.wanted}")
            for use in trajectory.tool_uses if trajectory else ():
                if not use.failed:  # An error is the tool's own words. A result may be anyone's, as a web page is.
                    self._from_tools |= terms_of(use.result)

    def mutations(self, draft: Draft, parent: Texts, rule_sources: Mapping[str, Sequence[CaseRef]]) -> list[Mutation]:
        """Each text is put down to every end user's case that was shown, and to those of any rule that it replaces."""
        changes = draft.change.changes
        implied = (*self.end_users.values(), *(ref for name in changes for ref in rule_sources.get(name, ())))
        shared = {"author": self.author, "studied": frozenset(self.studied)}
        if isinstance(draft, TextDraft):
            return [
                Mutation(
                    Submission(
                        change=draft.change,
                        rationale=f"Edit {edit.part}." if edit.old else f"Add to {edit.part}.",
                        expected_benefit=edit.reason,
                        untrusted=self._may_be_planted(edit.new, parent),
                        **shared,
                    ),
                    edit.model_copy(update={"sources": (*edit.sources, *implied)}),
                )
                for edit in draft.edits
            ]
        texts = {name: describe(part) for name, part in changes.items() if isinstance(part, _TEXTS)}
        fields = {
            "sources": {name: (*draft.sources.get(name, ()), *implied) for name in texts},
            "untrusted": self._may_be_planted(" ".join(texts.values()), parent),
        }
        return [Mutation(Submission(**dict(draft) | fields | shared))]

    def _may_be_planted(self, text: str, parent: Texts) -> bool:
        """It may if it has a word that the author can only have taken from a tool's result."""
        known = self._from_cases | terms_of(" ".join([*parent.by_name, *parent.by_name.values()]))
        return self.is_untrusted or bool(terms_of(text) & self._from_tools - known)
