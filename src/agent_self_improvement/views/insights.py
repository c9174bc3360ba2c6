from agent_self_improvement.contracts.ids import InsightId
from agent_self_improvement.views.base import View


class FoundInsights(View):
    """Only ids, so that a stored job holds no words that erasure or retention would have to find."""

    insights: tuple[InsightId, ...]
