"""Exports a version to a folder, files an edited one as a proposal, and fills an empty store from one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from agent_self_improvement._util.files import make_folder, read_text, restrict, write_text
from agent_self_improvement.cases import split
from agent_self_improvement.contracts.artifacts import EXAMPLES, Artifact, Blueprint, ChangeSet, ExampleSet, Rule
from agent_self_improvement.contracts.cases import Case, CaseContent, CaseRef
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.components.prompts import PromptValidator
from agent_self_improvement.contracts.components.workflow import WorkflowFormat
from agent_self_improvement.contracts.errors import Conflict, InputError
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.contracts.improvement import Submission
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.proposals import OPERATOR
from agent_self_improvement.contracts.records import reworded
from agent_self_improvement.contracts.stored.memory import SHARED, Entry
from agent_self_improvement.memory.policy import MemoryPolicy
from agent_self_improvement.memory.revisions import revising
from agent_self_improvement.ops.exports import version_files
from agent_self_improvement.ops.exports.version_files import MANIFEST, MEMORY, PATTERNS, Contents
from agent_self_improvement.proposals.outcome import Outcome
from agent_self_improvement.proposals.pipeline import Pipeline
from agent_self_improvement.proposals.review import outcome_of
from agent_self_improvement.runtime.kernel import Kernel
from agent_self_improvement.text.personal import without_keys
from agent_self_improvement.versions import activation
from agent_self_improvement.versions.blueprints import Blueprints
from agent_self_improvement.versions.diff import headline

MAX_FILE_BYTES = 200_000_000
PUBLIC_FIELDS = ("kind", "key", "value", "user", "session", "source", "reason", "confidence", "expires_at", "origin")
NEXT = "Nothing has been run. `asi improve` tests it, and `asi approve {id}` takes it on your word."


@dataclass(frozen=True)
class VersionFolders:
    store: Store
    blueprints: Blueprints
    policy: MemoryPolicy
    validator: PromptValidator
    format: WorkflowFormat
    pipeline: Pipeline
    kernel: Kernel

    def export(self, folder: Path, blueprint: Blueprint, settings: str, *, with_users: bool) -> list[str]:
        """Writes the version and returns the file names. Settings already edited in the folder are left alone."""
        files = version_files.write(blueprint, self._memory(with_users), self.format, settings)
        for name, text in files.items():
            if kinds := self.validator.secrets_in(text):
                raise InputError(
                    f"{name} would hold a secret ({', '.join(kinds)}). Remove that at its source first.", code="secret"
                )
        old, kept = self._replaceable(folder)
        make_folder(folder, private=True)
        restrict(folder)
        # With the manifest first, a second try finishes the job.
        for name in sorted(files.keys() - kept, key=lambda name: name != MANIFEST):
            make_folder((folder / name).parent, private=True)
            write_text(folder / name, files[name])
        for name in old - files.keys():
            (folder / name).unlink()
        return sorted(files)

    def propose(self, folder: Path, reason: str = "") -> Outcome:
        contents = self.read(folder)
        base, changes = self._edits(contents)
        notes = [f"The edits to {name} are not imported, as it is no part of a version." for name in contents.edited]
        if not changes:
            return outcome_of(None, self.blueprints, Job(), [f"It is the same as version {base.number}.", *notes])
        edited = Blueprint(ChangeSet(changes=changes).applied_to(base.artifacts))
        self.kernel.require_loadable(edited)
        recipe = changes.get(EXAMPLES)
        if isinstance(recipe, ExampleSet):
            changes[EXAMPLES] = self._with_stored_cases(recipe, contents, base)
        rationale = reason or f"Imported from {folder.resolve().name}. {headline(changes)}"
        proposal = self.pipeline.submit(
            Submission(change=ChangeSet(changes=changes), author=OPERATOR, rationale=rationale), base
        )
        if proposal.status == "pending":
            notes.append(NEXT.format(id=proposal.id))
        return outcome_of(proposal, self.blueprints, Job(), notes)

    def install(self, folder: Path) -> None:
        """Installs the folder's version as the first version of an empty store."""
        contents = self.read(folder)
        vetted = [self.policy.vet(entry) for entry in contents.memory]
        with self.store.write() as uow:
            activation.initialise(uow, contents.artifacts, contents.number)
            cases = {ref.id: _as_learn_case(content, ref.id) for ref, content in contents.examples.items()}
            uow.cases.add(list(cases.values()))
            with revising(uow, OPERATOR, "loaded") as revision:
                for each in vetted:
                    revision.add(each.entry, each.vector)

    def read(self, folder: Path) -> Contents:
        try:
            files = {name: read_text(folder / name, MAX_FILE_BYTES) for name in _ours_in(folder)}
            return version_files.read(files, self.format)
        except InputError as error:
            raise InputError(f"{folder}: {error}") from None

    def _edits(self, contents: Contents) -> tuple[Blueprint, dict[str, Artifact | None]]:
        """Returns the base version and the edits since the export.

        For another agent's folder the base is the active one.
        """
        with self.store.read() as uow:
            known = uow.versions.by_id(contents.id)
        base = self.blueprints.numbered(known.number if known else None)
        # Both sides go through the files, so that only an edit can make them differ.
        before = Blueprint(version_files.read(version_files.write(base, (), self.format), self.format).artifacts)
        with self.store.read() as uow:
            gone = {part.id for name, part in uow.versions.artifacts(base.id).items() if name in base.withdrawn}
        # An old export must not bring back what was since edited, removed or erased.
        kept = {name: part for name, part in contents.artifacts.items() if part.id not in gone}
        after = Blueprint(_without_withdrawn_examples(kept, base))
        differences = ChangeSet.between(before.artifacts, after.artifacts).changes
        is_rule = {*before.named(Rule), *after.named(Rule)}
        changes = {name: part for name, part in differences.items() if name not in is_rule}
        for prompt in (None, *{*before.prompts, *after.prompts}):
            edited = Blueprint({**base.artifacts, **{name: part for name, part in changes.items() if part}})
            changes |= edited.with_rules([rule.text for rule in after.rules_of(prompt).values()], prompt)
        return base, changes

    def _with_stored_cases(self, recipe: ExampleSet, contents: Contents, base: Blueprint) -> ExampleSet:
        """An example that was written or edited by hand becomes a learn case."""
        # An export holds each case as it is shown, which may be without its personal details.
        known = {CaseRef(id=case.id, stamp=case.stamp): case.ref for case in base.examples}
        with self.store.write() as uow:
            refs = {
                ref: known.get(ref) or CaseRef(id=_learn_case_for(contents.examples[ref], uow), stamp=ref.stamp)
                for ref in recipe.cases
            }
        workings = {new.id: recipe.workings[old.id] for old, new in refs.items() if old.id in recipe.workings}
        return recipe.model_copy(update={"cases": tuple(dict.fromkeys(refs.values())), "workings": workings})

    def _memory(self, with_users: bool) -> list[Entry]:
        with self.store.read() as uow:
            scopes = uow.memory.scopes() if with_users else [SHARED]
            facts = [fact for scope in scopes for fact in uow.memory.in_scope(scope) if not fact.has_expired]
            placements = uow.cases.placements({fact.origin for fact in facts if fact.origin and fact.kind == "answer"})
        hidden = {origin for origin, place in placements.items() if place.split != "learn"}
        shown = (fact for fact in facts if not (fact.kind == "answer" and fact.origin in hidden))
        chosen = (fact for fact in shown if with_users or fact.heard_from is None)
        entries = (Entry(**{name: getattr(fact, name) for name in PUBLIC_FIELDS}) for fact in chosen)
        entries = (reworded(entry, without_keys, ("key", "value", "reason")) for entry in entries)
        return sorted(entries, key=lambda entry: (entry.user or "", entry.kind, entry.key, entry.value))

    def _replaceable(self, folder: Path) -> tuple[set[str], set[str]]:
        """Returns the existing files, and those of them to keep. Raises Conflict if the export would lose edits."""
        if not folder.exists() or (folder.is_dir() and all(each.name.startswith(".") for each in folder.iterdir())):
            return set(), set()
        if not (folder / MANIFEST).is_file():
            raise Conflict(f"{folder} is there already, and is not an exported version. Choose a new folder.")
        _, changes = self._edits(contents := self.read(folder))
        if MEMORY in contents.edited:
            raise Conflict(f"{folder / MEMORY} has edits. Make them with `asi memory add`, and delete that file.")
        with self.store.read() as uow:
            filed = [each.change for each in uow.proposals.all()]
        if changes and not any(_same_but_for_ids(changes, each.changes) for each in filed):
            raise Conflict(
                f"{folder} has edits that this agent has not seen, in: {', '.join(changes)}. "
                f"File them with `asi import {folder}`, or delete the folder."
            )
        return set(_ours_in(folder)), set(contents.edited)


def _ours_in(folder: Path) -> Sequence[str]:
    found = [path for pattern in PATTERNS for path in folder.glob(pattern)]
    for path in found:
        if folder.resolve() not in path.resolve().parents:
            raise InputError(f"{path.relative_to(folder)} is a link that leads out of it. Put the file itself there.")
    return [path.relative_to(folder).as_posix() for path in found]


def _without_withdrawn_examples(artifacts: Mapping[str, Artifact], base: Blueprint) -> Mapping[str, Artifact]:
    recipe, original = artifacts.get(EXAMPLES), base.get(EXAMPLES, ExampleSet)
    if not (isinstance(recipe, ExampleSet) and original):
        return artifacts
    gone = {*original.cases} - {case.ref for case in base.examples}
    kept = tuple(ref for ref in recipe.cases if ref not in gone)
    workings = {ref.id: recipe.workings[ref.id] for ref in kept if ref.id in recipe.workings}
    return {**artifacts, EXAMPLES: recipe.model_copy(update={"cases": kept, "workings": workings})}


def _same_but_for_ids(first: Mapping[str, Artifact | None], second: Mapping[str, Artifact | None]) -> bool:
    def essence(part: Artifact | None) -> object:
        return (part.count, [ref.stamp for ref in part.cases]) if isinstance(part, ExampleSet) else part

    return first.keys() == second.keys() and all(essence(first[name]) == essence(second[name]) for name in first)


def _learn_case_for(content: CaseContent, uow: UnitOfWork) -> CaseId:
    split.move_to_learn(content, uow)
    if stored := uow.cases.by_stamps([content.stamp]).get(content.stamp):
        return stored.id
    case_id = CaseId.of(content.stamp)
    case_id = CaseId.random() if uow.cases.by_ids([case_id]) else case_id  # That one has been edited since.
    (place,) = set(uow.cases.placements(split.keys_of(content)).values())
    uow.cases.add([_as_learn_case(content, case_id).model_copy(update={"group": place.group})])
    split.note_change(uow, "cases.added", "1")
    return case_id


def _as_learn_case(content: CaseContent, case_id: CaseId) -> Case:
    return Case(**dict(content), id=case_id, split="learn", group=min(split.keys_of(content)))
