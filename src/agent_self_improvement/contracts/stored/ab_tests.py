"""Live tests, which compare two versions by people's ratings, and what the store keeps for them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

from pydantic import Field

from agent_self_improvement.contracts.ids import LiveTestId, ProposalId, RunId, VersionId
from agent_self_improvement.contracts.records import Record, now
from agent_self_improvement.text.formatting import counted

DEFAULT_SHARE = 0.5

Kind = Literal["trial", "watch"]
Finding = Literal["better", "worse"]
Ending = Finding | Literal["stopped"]
Differences = dict[int, int]
"""How many pairs had each difference, in hundredths, so that the size is bounded however many pairs there are."""


class LiveTest(Record):
    """A trial tests a candidate beside the active version. A watch tests that version against the one it replaced."""

    id: LiveTestId
    kind: Kind
    proposal_id: ProposalId
    baseline: VersionId
    baseline_number: int
    candidate: VersionId
    share: float = 1.0
    attempt: int = 1
    """Counts the trials of this candidate. Each raises the bar, or trying again and again would win by luck."""
    needs_review: bool = False
    """A gate raised something that no rating can settle."""
    checks: str = ""
    """A digest of the safety and golden cases when the trial began."""
    status: Ending | Literal["running"] = "running"
    reason: str = ""
    started_at: datetime = Field(default_factory=now)
    ended_at: datetime | None = None

    since: int
    """The number of the first rating that can come during the test."""
    strangers_from: int
    """Earlier first ratings from this number on have been used."""
    failures: int = 0
    """The candidate's failed runs in a row."""
    ratings: int = 0
    differences: Differences = {}
    baseline_sum: float = 0.0
    candidate_sum: float = 0.0
    totals: dict[VersionId, tuple[int, float]] = {}
    """The number and the sum of each version's ratings during the test."""

    @property
    def pairs(self) -> int:
        return sum(self.differences.values())

    @property
    def is_borne_out(self) -> bool:
        """Pairs may reach into the past, which can differ. So half of their lead must show between the two groups."""
        if self.totals.keys() != {self.baseline, self.candidate}:
            return False
        new, old = (total / count for count, total in (self.totals[self.candidate], self.totals[self.baseline]))
        return new - old >= (self.candidate_sum - self.baseline_sum) / self.pairs / 2

    @property
    def figures(self) -> str:
        if not self.pairs:
            return f"no pair to compare yet, from {counted(self.ratings, 'rating')}"
        return (
            f"a mean rating of {self.candidate_sum / self.pairs:.0%} against {self.baseline_sum / self.pairs:.0%} "
            f"for version {self.baseline_number}, over {counted(self.pairs, 'pair')} of ratings"
        )


@dataclass(frozen=True)
class Rating:
    """The one rating that counts for a run."""

    number: int
    run_id: RunId
    version_id: VersionId
    user: str | None
    value: float
    is_first: bool = False
    """It is an end user's first on this version."""


class Rater(Record):
    """One person's part in one test. None is the operator."""

    test_id: LiveTestId
    user: str | None
    used_from: int
    """Their earlier ratings from this number on have been used."""
    differences: Differences = {}

    @property
    def pull(self) -> int:
        return sum(difference * count for difference, count in self.differences.items())


class RatingRepository(Protocol):
    """Every lookup must go by an index, since several are made for each rating."""

    def add(self, rating: Rating) -> None: ...
    def has_run(self, run_id: RunId) -> bool: ...

    def latest_by(self, user: str | None, version_id: VersionId, before: int) -> Rating | None: ...
    def latest_first(self, version_id: VersionId, before: int) -> Rating | None: ...

    def add_waiting(self, test_id: LiveTestId, rating: Rating, *, for_anyone: bool) -> None:
        """Keeps a rating that has no partner yet."""

    def take_waiting_by(self, user: str | None, test_id: LiveTestId, version_id: VersionId) -> Rating | None:
        """Removes the latest and returns it."""

    def take_waiting_for_anyone(self, test_id: LiveTestId, version_id: VersionId) -> Rating | None: ...
    def save_rater(self, rater: Rater) -> None: ...
    def rater(self, test_id: LiveTestId, user: str | None) -> Rater | None: ...

    def strongest_rater(self, test_id: LiveTestId, towards: Finding) -> Rater | None:
        """The one whose pull is the highest, or for `worse` the lowest."""

    def clear_test(self, test_id: LiveTestId) -> None:
        """Drops its raters and its waiting ratings."""

    def erase_user(self, user: str) -> None:
        """Drops every row that names them. The tests keep their totals, which name nobody."""
