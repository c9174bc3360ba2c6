"""The built-in tool that runs the model's own code."""

from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.tools import RunContext, ToolRefusal, tool
from agent_self_improvement.text.formatting import as_text
from agent_self_improvement.text.python_source import unfenced
from agent_self_improvement.tools.permissions import PermissionPolicy, how_to_ask_for
from agent_self_improvement.tools.sandbox import NO_WAY_OUT, MontySandbox

FETCH = "http_request"
NO_PACKAGES = f"{NO_WAY_OUT} Nothing can be installed."


@tool(read_only=True)
class CodeExecute:
    """Run Python, and get what it printed. Each call starts afresh. It cannot fetch a URL, or use files or tools.

    It is a subset of Python: math, re, json, datetime, collections and statistics work, but not yield, del or numpy.
    """

    def __init__(self, settings: Settings) -> None:
        self._sandbox = MontySandbox(settings.sandbox)
        self._may_fetch = FETCH in PermissionPolicy(settings, [FETCH]).references

    async def __call__(self, code: str, context: RunContext) -> str:
        result = await self._sandbox.run(unfenced(code))
        if result.error and "ModuleNotFoundError" in result.error:
            raise ToolRefusal(f"{result.printed}{result.error}\n{NO_PACKAGES}{self._hint(context)}")
        result.require_success()
        last = "" if result.value is None else as_text(result.value)
        return result.printed + last or "The code ran, and printed nothing."

    def _hint(self, context: RunContext) -> str:
        """The module that a model misses most is one to fetch a page with."""
        if FETCH in context.permissions:
            return f" To fetch a URL, call {FETCH}."
        can_ask = self._may_fetch and "workflow_modify" in context.permissions
        return f" Only the tool {FETCH} can fetch a URL. {how_to_ask_for(FETCH)}" if can_ask else ""
