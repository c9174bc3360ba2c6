"""The built-in tool that runs the model's own code."""

from agent_self_improvement._util.source import unfenced
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.text import as_text
from agent_self_improvement.contracts.tools import tool
from agent_self_improvement.tools.sandbox import MontySandbox


@tool(read_only=True)
class CodeExecute:
    """Run Python, and get what it printed. Each call starts afresh, with no files, network or tools.

    It is a subset of Python: math, re, json, datetime, collections and statistics work, but not yield, del or numpy.
    """

    def __init__(self, settings: Settings) -> None:
        self._sandbox = MontySandbox(settings.sandbox)

    async def __call__(self, code: str) -> str:
        result = await self._sandbox.run(unfenced(code))
        result.require_success()
        last = "" if result.value is None else as_text(result.value)
        return result.printed + last or "The code ran, and printed nothing."
