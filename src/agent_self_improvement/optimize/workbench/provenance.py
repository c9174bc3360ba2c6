"""Tracks what an author has been shown. Review and erasure cannot rely on the sources that a model cites."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from agent_self_improvement.contracts.artifacts import (
    FILE_PREFIX,
    ExampleSet,
    Rule,
    SystemMessage,
    Template,
    ToolDescription,
    working_text,
)
from agent_self_improvement.contracts.cases import Case, CaseRef
from agent_self_improvement.contracts.components.optimizers import Mutation
from agent_self_improvement.contracts.evaluation import CaseResult
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.improvement import Draft, Submission, TextDraft
from agent_self_improvement.contracts.trajectory import Trajectory
from agent_self_improvement.optimize.texts import Texts
from agent_self_improvement.text.terms import terms_of
from agent_self_improvement.versions.diff import describe

_TEXTS = Rule, SystemMessage, Template, ToolDescription


@dataclass
class Provenance:
    """One author's, over a whole search: what it learns in one round can shape what it writes in any later one."""

    author: str
    words_in_code: Callable[[], set[int]]
    studied: set[CaseId] = field(default_factory=set)
    end_users: dict[CaseId, CaseRef] = field(default_factory=dict)
    times_shown: Counter[CaseId] = field(default_factory=Counter)
    is_untrusted: bool = False
    has_environment: bool = False
    """Tool results are then made by the user's own code, so the words in that code are theirs."""
    _from_outside: set[int] = field(default_factory=set)
    _from_cases: set[int] = field(default_factory=set)

    def note_cases(self, cases: Iterable[Case]) -> None:
        self.end_users |= {case.id: case.ref for case in cases if not case.is_the_operators}

    def note_shown(self, results: Sequence[CaseResult], examples: Sequence[Case]) -> None:
        self.note_cases(result.case for result in results)
        self.studied.update(result.case.id for result in results)
        self.note_words(results, examples)

    def note_words(self, results: Sequence[CaseResult], examples: Sequence[Case]) -> None:
        """`examples` are those of the version that ran. A wrapped function passes them on in its own requests."""
        for result in results:
            case, trajectory = result.case, result.evaluation.trajectory
            self._from_cases |= terms_of(f"{case.asked} {case.wanted}")
            earlier = (*case.history, *(case.brief.since if case.brief else ()))
            self._from_outside |= terms_of(" ".join(turn.text for turn in earlier if turn.role == "tool"))
            if trajectory:
                # A result may be anyone's words, as a web page is. So may an error, unless the user's code has them.
                for use in trajectory.tool_uses:
                    own = self.words_in_code() if use.failed or self.has_environment else set()
                    self._from_outside |= terms_of(use.result) - own
                # So may a command's log, but for what its answer and its scorer say too.
                logged = terms_of(" ".join(run.stderr for run in trajectory.command_runs))
                self._from_outside |= logged - terms_of(f"{result.evaluation.output} {result.evaluation.reason}")
                self._from_outside |= _added_by_the_function(trajectory, examples)

    def note_edits(self, shown: Sequence[Mutation]) -> None:
        """Reading another author's edits passes on what that author had seen."""
        for other in (each for each in shown if each.submission.author != self.author):
            self.studied |= other.submission.studied
            self.end_users |= {ref.id: ref for ref in (other.edit.sources if other.edit else ())}
            self.is_untrusted |= other.submission.untrusted

    def mutations(self, draft: Draft, start: Texts, rule_sources: Mapping[str, Sequence[CaseRef]]) -> list[Mutation]:
        """Each text is put down to every end user's case that was shown, and to those of any rule that it replaces."""
        changes = draft.change.changes
        implied = (*self.end_users.values(), *(ref for name in changes for ref in rule_sources.get(name, ())))
        shared = {"author": self.author, "studied": frozenset(self.studied)}
        if isinstance(draft, TextDraft):
            return [
                Mutation(
                    Submission(
                        change=draft.change,
                        rationale=f"{'Edit' if edit.old else 'Add to'} {edit.part.removeprefix(FILE_PREFIX)}.",
                        expected_benefit=edit.reason,
                        untrusted=self._may_be_planted(edit.new, start),
                        **shared,
                    ),
                    edit.model_copy(update={"sources": (*edit.sources, *implied)}),
                )
                for edit in draft.edits
            ]
        texts = {name: describe(part) for name, part in changes.items() if isinstance(part, _TEXTS)}
        sets = (part for part in changes.values() if isinstance(part, ExampleSet))
        replies = [working_text(it) for part in sets for it in part.workings.values()]
        fields = {
            "sources": {name: (*draft.sources.get(name, ()), *implied) for name in texts},
            "untrusted": self._may_be_planted(" ".join([*texts.values(), *replies]), start),
        }
        return [Mutation(Submission(**dict(draft) | fields | shared))]

    def _may_be_planted(self, text: str, start: Texts) -> bool:
        """It may if it has a word that the author can only have taken from a tool's result or a retrieved text.

        Only the texts that the search started with vouch for a word, since an edit that brought it may be taken out.
        """
        known = self._from_cases | terms_of(" ".join([*start.by_name, *start.by_name.values()]))
        return self.is_untrusted or bool(terms_of(text) & self._from_outside - known)


def _added_by_the_function(trajectory: Trajectory, examples: Sequence[Case]) -> set[int]:
    """The words that a wrapped function put in its requests. It may have fetched them with no tool call to show it."""
    added, replied = set[int](), set[int]()
    for call in (call for call in trajectory.model_calls if call.captured):
        sent = (it.text for it in trajectory.prompt(call) if it.role in ("system", "user"))
        added |= terms_of(" ".join(sent)) - replied
        replied |= terms_of(call.reply.text if call.reply else "")
    shown = (case for case in examples if case.id in trajectory.sources)
    added -= terms_of(" ".join(turn.input for turn in trajectory.exchanges))
    return added - terms_of(" ".join(f"{case.input} {case.wanted}" for case in shown))
