"""Learning from thumbs alone: drafting a rubric from them, and checking the judge that goes by it."""

from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, zip_longest

from agent_self_improvement.cases import open_cases
from agent_self_improvement.contracts.cases import Case, Reception
from agent_self_improvement.contracts.components.judging import Agreement
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import Conflict, InputError
from agent_self_improvement.contracts.jobs import Job, Progress
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.contracts.runs import owner_of
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.stored.state import RubricDraft
from agent_self_improvement.evals.jobs import JobOptions
from agent_self_improvement.evals.judging.pairwise import Pairwise
from agent_self_improvement.evals.judging.rubric import RubricFile
from agent_self_improvement.experiments import judge_agreement
from agent_self_improvement.storage import audit
from agent_self_improvement.text.formatting import counted
from agent_self_improvement.text.personal import without_personal_details
from agent_self_improvement.versions.blueprints import Blueprints

FEWEST_RATINGS = 5
RATINGS_STUDIED = 12
CONFIRM = "Read rubric.md and edit it as you like. Then run `asi rubric confirm`, and `asi improve` again."


@dataclass(frozen=True)
class Rubric:
    _store: Store
    _settings: Settings
    _file: RubricFile
    _blueprints: Blueprints
    _pairwise: Pairwise

    @property
    def text(self) -> str:
        """The rubric's text, which is empty if there is none."""
        return self._file.text

    @property
    def is_draft(self) -> bool:
        """Whether the rubric still waits for `confirm`."""
        return self._file.is_draft

    async def draft(self, *, progress: Progress | None = None) -> str:
        """Drafts a rubric from ratings and comments. It never replaces one that a person wrote or confirmed."""
        if self._file.confirmed:
            raise InputError("rubric.md is in use, and a draft would replace it. Edit it, or delete it first.")
        if not await self._draft(JobOptions(progress=progress).job(self._settings.limits)):
            raise InputError("No run to learn from has a rating. Rate some with `asi label`, or write rubric.md.")
        return self.text

    def confirm(self, text: str | None = None) -> None:
        """Accepts the draft, so that the judge starts to use it.

        Args:
            text: Your own wording, which replaces what rubric.md holds.
        """
        self._file.confirm(text)
        with self._store.write() as uow:
            audit.record(uow, "operator", "rubric.confirmed", self._file.path.name)

    async def check_judge(self, *, progress: Progress | None = None) -> Agreement:
        """Measures how often the judge agrees with people. Each pair that it has not seen costs two calls."""
        if not self._file.confirmed:
            raise InputError("The judge needs a confirmed rubric. Run `asi rubric draft`, then `asi rubric confirm`.")
        self._gather()
        job = JobOptions(progress=progress).job(self._settings.limits)
        return await judge_agreement.measure(self._pairwise, job, self._settings.limits.concurrency)

    async def prepare(self, job: Job, *, may_draft: bool) -> str | None:
        """Readies the open cases for a job. Says why it must wait for a person, if it must."""
        if self._file.confirmed:
            self._gather()
            return None
        if not self._has_only_thumbs():
            with self._store.write() as uow:
                open_cases.gather(uow, self._settings, only_corrected=True)
            return None
        if self.is_draft:
            return f"rubric.md is a draft. {CONFIRM}"
        if not may_draft:
            return "There are ratings but no right answers, so it would draft rubric.md in one call, and stop there."
        studied = await self._draft(job)
        drafted = f"There are no right answers to go by, so rubric.md was drafted from {counted(studied, 'rating')}."
        return f"{drafted} {CONFIRM}" if studied else None

    def _has_only_thumbs(self) -> bool:
        with self._store.read() as uow:
            cases = (case for side in ("learn", "heldout") for case in uow.cases.in_split(side))
            answered = [case for case in cases if not (case.is_open or case.insight)]
            if len(answered) >= FEWEST_RATINGS or not all(case.label for case in answered):
                return False
            return has_enough_ratings(uow)

    def _gather(self) -> None:
        with self._store.write() as uow:
            open_cases.gather(uow, self._settings)

    async def _draft(self, job: Job) -> int:
        self._gather()
        with self._store.read() as uow:
            rated = _telling(uow.cases.in_split("learn"))
        if rated:
            job.progress.stage("Drafting a rubric", 1)
            ask = partial(self._pairwise.ask, "draft_rubric", job)
            criteria = await self._pairwise.judge.draft_criteria(self._blueprints.active().own_text, rated, ask)
            users = {digest(owner) for case, _ in rated if case.label and (owner := owner_of(case.label))}
            lines = tuple(" ".join(without_personal_details(criterion).split()) for criterion in criteria)
            with self._store.write() as uow:
                if len(uow.cases.by_ids([case.id for case, _ in rated])) < len(rated):
                    raise Conflict("A run that the draft drew on has just been erased or removed. Try again.")
                self._file.write_draft(lines)
                uow.state.update(rubric_draft=RubricDraft(criteria=lines, users=tuple(sorted(users))))
                audit.record(uow, "pipeline", "rubric.drafted", self._file.path.name)
        return len(rated)


def has_enough_ratings(uow: UnitOfWork) -> bool:
    return uow.runs.count_rated(open_cases.RUNS_CONSIDERED) >= FEWEST_RATINGS


def _telling(cases: list[Case]) -> list[tuple[Case, Reception]]:
    """Disliked and liked in turn: those with comments first, then the newest."""
    rated = [(case, case.reception) for case in reversed(cases) if case.reception and case.reception.rating is not None]
    rated = sorted((each for each in rated if not each[0].is_personal), key=lambda each: not each[1].comment)
    sides = ([each for each in rated if each[1].is_liked == liked] for liked in (False, True))
    return list(islice(filter(None, chain.from_iterable(zip_longest(*sides))), RATINGS_STUDIED))
