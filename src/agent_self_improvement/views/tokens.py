from agent_self_improvement.contracts.stored.tokens import Role
from agent_self_improvement.views.base import View


class CreatedToken(View):
    name: str
    role: Role
    token: str
    """The secret. It is not stored, so it is shown only this once."""
