"""Keeps held-out runs away from insights' words and cases, since both reach the writer."""

from collections.abc import Sequence

from agent_self_improvement.cases import open_cases, split
from agent_self_improvement.cases.run_cases import content_of
from agent_self_improvement.contracts.cases import CaseContent
from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.images import described_input
from agent_self_improvement.contracts.settings import EvidenceSettings, Settings


def place_traffic(uow: UnitOfWork, settings: Settings) -> None:
    """Splits the traffic before any of it is chosen for being bad, so that the held-out part stays a fair sample."""
    open_cases.gather(uow, settings, keep_heldout=True)


def keep_learnable(uow: UnitOfWork, run_ids: Sequence[RunId]) -> bool:
    """Returns whether none of a conversation's runs is held out. If so, it can never be held out later."""
    runs = [*filter(None, map(uow.runs.get, run_ids))]
    if not runs:
        return False
    asked = [content_of(uow, runs[0], anonymous=is_cleaned) for is_cleaned in (False, True)]
    # A later turn may be word for word a held-out case. A short one, such as "yes", gives nothing away.
    later = [CaseContent(input=described_input(run)) for run in runs if run.images or len(run.input.split()) > 3]
    keys = {key for content in (*asked, *later) for key in split.keys_of(content)}
    if any(placement.split != "learn" for placement in uow.cases.placements(keys).values()):
        return False
    split.place(asked[1:], uow.cases, EvidenceSettings(), can_hold_out=False, originals=asked[:1])
    return True
