"""Chooses the conversations that a model describes, and says what their users complained of."""

from collections.abc import Sequence
from functools import cache
from itertools import islice

from agent_self_improvement.contracts.components.persistence import UnitOfWork
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.evals.judging.faults import MOST_TURNS
from agent_self_improvement.insights.conversations import Conversation
from agent_self_improvement.insights.learnable import keep_learnable
from agent_self_improvement.insights.symptoms import are_alike
from agent_self_improvement.text.words import keywords

_SYMPTOMS = {
    "disliked": "The user rated it as bad.",
    "repeated": "The user had to ask again.",
    "corrected": "The user corrected the assistant.",
}
LOOKALIKE = "A user rated a reply like this one as bad."


def choose_to_describe(
    uow: UnitOfWork, candidates: Sequence[Conversation], quiet: Sequence[Conversation], count: int
) -> dict[Conversation, str]:
    """Returns at most `count` conversations that may be learned from, each with its complaint.

    A held-out complaint cannot be read. If there is room, a `quiet` conversation with a like reply takes its place.
    """

    @cache
    def reply(run_id: RunId) -> frozenset[str]:
        return frozenset(keywords(run.output) if (run := uow.runs.get(run_id)) else ())

    def is_like(each: Conversation, run_id: RunId) -> bool:
        return any(are_alike(reply(own), reply(run_id)) for own in each.run_ids[-MOST_TURNS:])

    def is_learnable(each: Conversation) -> bool:
        return keep_learnable(uow, each.run_ids[-MOST_TURNS:])

    chosen, held_out = dict[Conversation, str](), list[RunId]()
    for each in candidates:
        if len(chosen) == count:
            return chosen
        if is_learnable(each):
            chosen[each] = each.complaint or _SYMPTOMS.get(next(iter(each.symptoms), ""), "")
        else:
            held_out += each.symptoms.values()
    for run_id in held_out[:count]:
        if len(chosen) < count and not any(is_like(each, run_id) for each in chosen):
            lookalikes = (each for each in quiet if is_like(each, run_id) and is_learnable(each))
            chosen |= dict.fromkeys(islice(lookalikes, 1), LOOKALIKE)
    return chosen
