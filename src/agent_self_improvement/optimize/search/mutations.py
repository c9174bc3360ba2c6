"""Builds a candidate from mutations, so that merging two candidates or removing one edit is a replay."""

from collections.abc import Iterable, Sequence
from itertools import chain

from agent_self_improvement.contracts.artifacts import PROMPT_PREFIX, ChangeSet
from agent_self_improvement.contracts.cases import CaseRef
from agent_self_improvement.contracts.components.optimizers import Candidate, Mutation
from agent_self_improvement.contracts.improvement import Submission, TextEdit
from agent_self_improvement.optimize.texts import Texts
from agent_self_improvement.text.formatting import shorten


def replay(mutations: Sequence[Mutation], start: Texts) -> Submission:
    """The mutations as one change to `start`. Raises InputError if a text edit no longer applies."""
    texts, sources = start, dict[str, tuple[CaseRef, ...]]()
    for mutation in mutations:
        edit, submission = mutation.edit, mutation.submission
        changes = texts.changes_for(edit) if edit else submission.change.changes
        for name in changes:
            if edit and not edit.old.strip() and name.startswith(PROMPT_PREFIX) and len(changes) > 1:
                continue  # A new rule brings its prompt along from the user's code. No case shaped that text.
            refs = edit.sources if edit else submission.sources.get(name, ())
            sources[name] = tuple(dict.fromkeys((*sources.get(name, ()), *refs)))
        texts = texts.after(changes)
    change = ChangeSet.between(start.blueprint.artifacts, texts.blueprint.artifacts)
    each = [mutation.submission for mutation in mutations]
    return Submission(
        change=change,
        author=_joined((it.author for it in each), " + "),
        rationale=_joined(it.rationale for it in each),
        expected_benefit=_joined(it.expected_benefit for it in each),
        required_tests=tuple(dict.fromkeys(chain.from_iterable(it.required_tests for it in each))),
        sources={name: refs for name, refs in sources.items() if refs and change.changes.get(name)},
        studied=frozenset().union(*(it.studied for it in each)),
        untrusted=any(it.untrusted for it in each),
    )


def extended(mutations: Sequence[Mutation], added: Sequence[Mutation]) -> tuple[Mutation, ...]:
    """Both in order, without the earlier mutations that the added ones overwrite."""
    replaced = {name for each in added if not each.edit for name in each.submission.change.changes}
    kept = (each for each in mutations if each.edit or not replaced.issuperset(each.submission.change.changes))
    return *kept, *added


def added_by(candidate: Candidate) -> list[Mutation]:
    """Its mutations that its first parent lacks."""
    return [each for each in candidate.mutations if each not in candidate.parents[0].mutations]


def in_words(mutations: Sequence[Mutation]) -> str:
    return " ".join(_edit_in_words(each.edit) if each.edit else each.submission.rationale for each in mutations)


def _edit_in_words(edit: TextEdit) -> str:
    if edit.old:
        return f'In {edit.part}, replace "{shorten(edit.old, 100)}" with "{edit.new}".'
    return f'To {edit.part}, add "{edit.new}".'


def _joined(texts: Iterable[str], separator: str = " ") -> str:
    return separator.join(filter(None, dict.fromkeys(texts)))
