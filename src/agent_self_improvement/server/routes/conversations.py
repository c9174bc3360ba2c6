"""Routes for conversations: the caller's own chats, and the turns around any run."""

from agent_self_improvement.contracts.stored.queries import Chat, RunFilter
from agent_self_improvement.server.common import Caller, Paging, TheAgent, end_user, for_operators
from agent_self_improvement.views.base import View
from agent_self_improvement.views.runs import RatedRun, RunView

router = for_operators("conversations")


class Neighbours(View):
    turns: tuple[RunView, ...]
    """The run and the nearest turns on each side of it, the oldest first."""
    earlier: int
    later: int
    """How many more there are."""


@router.get("/chats")
def list_chats(agent: TheAgent, caller: Caller, pager: Paging) -> list[Chat]:
    """The conversations that this token has had as itself, with no end user. The one used last comes first."""
    return pager.items(agent.browse.chats(pager.window, caller.name, end_user(caller, None, "")))


@router.get("/chats/{session}")
def list_turns(session: str, agent: TheAgent, caller: Caller, pager: Paging) -> list[RatedRun]:
    """The turns of one of those conversations, the newest first."""
    only = RunFilter(user=end_user(caller, None, session), session=session)
    runs = [run for run, _ in pager.items(agent.browse.runs(pager.window, only))]
    feedback = agent.browse.feedback([run.id for run in runs])
    return [RatedRun.with_feedback(run, feedback[run.id]) for run in runs]


@router.get("/runs/{run_id}/conversation")
def get_neighbours(run_id: str, agent: TheAgent) -> Neighbours:
    turns, earlier, later = agent.browse.turns_around(run_id)
    return Neighbours(turns=tuple(RunView.of(*turn) for turn in turns), earlier=earlier, later=later)
