"""Builds a proposal's report from its stored verdict. Text is looked up by id, so a removed case is gone from it."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from agent_self_improvement._util.files import make_folder, replacing, write_text
from agent_self_improvement._util.git import Git
from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.components.reporting import CaseRow, FileEdit, Report, ReportRenderer
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import CaseResult, Scorecard
from agent_self_improvement.contracts.experiments import Pair
from agent_self_improvement.contracts.records import reworded_json
from agent_self_improvement.experiments.regression.scorecard import ComparedScorecard
from agent_self_improvement.proposals.store import ProposalStore
from agent_self_improvement.reports.conversations import side_by_side, transcript_rows
from agent_self_improvement.reports.redaction import KeyRemover
from agent_self_improvement.reports.scores import scorecards
from agent_self_improvement.versions.blueprints import Blueprints
from agent_self_improvement.versions.diff import diff
from agent_self_improvement.versions.prompt_files import PromptFiles
from agent_self_improvement.versions.undone import undone

GONE = "(the case was edited or removed)"
OTHER_SUFFIXES = {".htm": ".html", ".markdown": ".md", ".diff": ".patch"}
SCORECARD_FORMATS = {".xml": scorecards.as_junit, ".md": scorecards.as_markdown}
DATA_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".yaml", ".yml", ".xlsx", ".toml")
REPORT_OPENINGS = (b'{"case": "case_', b"<testsuites ", b"## ")


@dataclass(frozen=True)
class Reports:
    _store: Store
    _proposal_store: ProposalStore
    _blueprints: Blueprints
    _files: PromptFiles
    _on_export: Callable[[Path], None]
    """Told of each file that is written, so that erasure can reach it."""
    _keys: KeyRemover
    _renderers: Mapping[str, ReportRenderer]

    def get(self, proposal_id: str | None = None) -> Report:
        """Builds the report on a proposal.

        Args:
            proposal_id: The proposal's id. The default is the latest.
        """
        proposals = [self._proposal_store.get(proposal_id)] if proposal_id else self._proposal_store.all()
        if not proposals:
            raise InputError("There is no proposal to report on yet. Run `asi improve` or `asi propose`.")
        proposal = proposals[-1]
        baseline = self._blueprints.with_id(proposal.base)
        experiment = proposal.experiment
        with self._store.read() as uow:
            activations = uow.versions.activations()
            became = [move.version for move in activations if move.proposal_id == proposal.id]
            return Report(
                proposal=proposal,
                baseline=baseline.number or 0,
                candidate=became[0] if became else None,
                diff=diff(baseline.artifacts, proposal.change.applied_to(baseline.artifacts)),
                rows=_rows(uow, experiment.comparison.pairs if experiment and experiment.comparison else ()),
                regressions=_rows(uow, [p for check in experiment.checks for p in check.pairs] if experiment else ()),
                files=self._file_edits(baseline, Blueprint(proposal.change.applied_to(baseline.artifacts))),
                undone_by=undone(activations).get(proposal.id),
            )

    def _file_edits(self, baseline: Blueprint, candidate: Blueprint) -> list[FileEdit]:
        old, new = self._files.texts(baseline), self._files.texts(candidate)
        changed = {path: text for path, text in new.items() if text is not None and text != old.get(path)}
        prefix = Git(self._files.folder).prefix() if changed else ""
        return [FileEdit(prefix + path, old.get(path), text) for path, text in changed.items()]

    def write(self, report: Report, path: str | Path) -> None:
        """Writes a report to a file.

        Args:
            report: A report from `get`.
            path: The file to write. Its suffix chooses the format: `.html`, `.md` for a pull request's
                description, or `.patch` for `git apply`.
        """
        suffix = Path(path).suffix.lower()
        renderer = self._renderers.get(OTHER_SUFFIXES.get(suffix, suffix))
        if renderer is None:
            raise InputError(f"A report's file name must end in its format. Choices: {', '.join(self._renderers)}.")
        self.require_writable(path)
        self._on_export(Path(path))
        # Before the renderer, which may cut a key short or escape it.
        clean = self._keys.from_record
        rows, regressions = [*map(clean, report.rows)], [*map(clean, report.regressions)]
        report = replace(report, proposal=clean(report.proposal), rows=rows, regressions=regressions)
        write_text(Path(path), renderer.render(report))

    def write_scores(self, card: Scorecard, path: str | Path, kind: str, min_score: float | None = None) -> None:
        """`kind` is `.xml` for JUnit, or `.md`."""
        self.require_writable(path)
        self._on_export(Path(path))
        write_text(Path(path), SCORECARD_FORMATS[kind](self.without_keys(card), min_score))

    def without_keys(self, card: Scorecard) -> Scorecard:
        clean = self._keys.from_record
        results = (CaseResult(clean(it.case), clean(it.evaluation), (*map(clean, it.tries),)) for it in card.results)
        card = replace(card, results=tuple(results), stopped=card.stopped and self._keys(card.stopped))
        if not isinstance(card, ComparedScorecard):
            return card
        changes = (
            replace(it, case=clean(it.case), before=clean(it.before), after=clean(it.after), error=self._keys(it.error))
            for it in card.changes
        )
        return replace(card, changes=tuple(changes))

    def write_transcripts(self, card: Scorecard, path: str | Path) -> None:
        """Writes what was said and called in each try of an evaluation, as JSON Lines.

        Args:
            card: The result of `Agent.eval`.
            path: The file to write.
        """
        self.require_writable(path)
        self._on_export(Path(path))
        with replacing(Path(path)) as partial, partial.open("w", encoding="utf-8") as file:
            for row in transcript_rows(card):
                file.write(json.dumps(reworded_json(row, self._keys), ensure_ascii=False) + "\n")

    def require_writable(self, path: str | Path) -> None:
        prompts = self._files.backstory.path, *(self._files.folder / each for each in self._files.paths)
        if Path(path).resolve() in map(Path.resolve, prompts):
            raise InputError(f"{path} is the agent's prompt. Choose another name for the report.")
        if _holds_data(Path(path)):
            raise InputError(
                f"{path} holds data, such as cases, that the report would replace. Choose another name for the report.",
                code="would_overwrite",
            )
        if Path(path).is_dir():
            raise InputError(f"{path} is a folder. Give a file's name.")
        make_folder(Path(path).parent)


def _holds_data(path: Path) -> bool:
    """Someone who takes an output option for a switch will put their case file after it."""
    if path.suffix.lower() not in DATA_SUFFIXES or not path.is_file():
        return False
    with suppress(OSError), path.open("rb") as file:
        return bool(start := file.read(100)) and not start.startswith(REPORT_OPENINGS)
    return True


def _rows(uow: UnitOfWork, pairs: Sequence[Pair]) -> list[CaseRow]:
    cases = uow.cases.by_ids([pair.case_id for pair in pairs])
    results = uow.results.by_ids([result for pair in pairs for result in (pair.baseline_id, pair.candidate_id)])
    rows = []
    for pair in pairs:
        case, before, after = (cases.get(pair.case_id), results.get(pair.baseline_id), results.get(pair.candidate_id))
        texts, conversations = [GONE, "", "", ""], None
        if case and before and after:
            conversations = side_by_side(before, after)
            texts = [case.asked, case.wanted, before.answer or before.reason, after.answer or after.reason]
        named = dict(zip(("input", "expected", "before", "after"), texts, strict=True))
        rows.append(
            CaseRow(
                **named,
                case_id=pair.case_id,
                before_score=pair.baseline,
                after_score=pair.candidate,
                conversations=conversations,
                before_id=before and before.id,
                after_id=after and after.id,
            )
        )
    return rows
