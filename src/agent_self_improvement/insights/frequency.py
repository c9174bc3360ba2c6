"""Counts a fault, or estimates its count from a stratified sample, and says whether a fix has held."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.stored.insights import Frequency, VersionFrequency
from agent_self_improvement.insights.conversations import Conversation

Z = 1.96
EXPECTED_IN_A_WINDOW, FEWEST_TO_REOPEN = 8, 2


@dataclass(frozen=True)
class Sightings:
    """Where one fault was seen."""

    shown: Mapping[Conversation, RunId]
    checked: Collection[Conversation] | None = None
    """None if every conversation was checked."""
    stratum_of: Callable[[Conversation], Hashable] = lambda conversation: None
    """Within a stratum, the checked conversations are a random sample."""

    def among(self, conversations: Sequence[Conversation]) -> Frequency:
        found, total = sum(each in self.shown for each in conversations), len(conversations)
        if self.checked is None:
            return Frequency(conversations=total, count=found, low=found, high=found)
        strata = defaultdict(list)
        for each in conversations:
            strata[self.stratum_of(each)].append(each)
        count = low = high = float(found)
        unsampled = 0
        for members in strata.values():
            read = [each in self.shown for each in members if each in self.checked]
            least, most = _wilson(sum(read), len(read))
            unread = len(members) - len(read)
            low, high = low + unread * least, high + unread * most
            if read:
                count += unread * sum(read) / len(read)
            else:
                unsampled += unread
        # A stratum that nobody read is taken to be like the others. The range assumes nothing about it.
        count *= total / max(total - unsampled, 1)
        return Frequency(conversations=total, count=round(count), low=math.floor(low), high=math.ceil(high))

    def by_version(self, versions: Mapping[int, Sequence[Conversation]]) -> tuple[VersionFrequency, ...]:
        """Leaves out a version none of whose conversations was checked."""
        return tuple(
            VersionFrequency(version=version, **dict(self.among(own)))
            for version, own in sorted(versions.items())
            if self.covers(own)
        )

    def covers(self, conversations: Sequence[Conversation]) -> bool:
        """Whether any was checked. If none was, a count of 0 would say nothing."""
        return self.checked is None or any(each in self.checked for each in conversations)

    def has_returned(self, before: Frequency, since: Sequence[Conversation]) -> bool:
        """Whether the latest conversations have it at least half as often as those before the fix had.

        Only the latest count, or a long quiet spell would hide its return.
        """
        latest = since[: math.ceil(EXPECTED_IN_A_WINDOW / before.share)] if before.count else since
        seen = sum(each in self.shown for each in latest)
        return seen >= FEWEST_TO_REOPEN and self.among(latest).share >= before.share / 2


def _wilson(found: int, read: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share."""
    if not read:
        return 0, 1
    spread = Z * math.sqrt(found * (read - found) / read + Z**2 / 4)
    low, high = ((found + Z**2 / 2 + side * spread) / (read + Z**2) for side in (-1, 1))
    return max(low, 0), min(high, 1)
