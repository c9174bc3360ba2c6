"""The conversation that each client holds: a question that needs a tool, and then a thank-you."""

from collections.abc import Sequence

from agent_self_improvement.contracts.llm import LlmRequest, Message, ToolCall
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.testing import call

SYSTEM, QUESTION, THANKS = "Be brief.", "Is it raining in Oslo?", "Thanks!"
RESULT, ANSWER, GOODBYE = "rain in Oslo", "Yes, it is raining.", "You are welcome."


def weather(city: str) -> str:
    """Says what the weather is in a city."""
    return f"rain in {city}"


def script(request: LlmRequest) -> str | ToolCall:
    last = request.messages[-1]
    return ANSWER if last.role == "tool" else call("weather", city="Oslo") if last.text == QUESTION else GOODBYE


def recorded(runs: Sequence[Run]) -> list[object]:
    """What was stored of each run, oldest first. It should equal `EXPECTED`."""
    return [
        (
            run.status,
            run.brief and run.brief.system,
            [_told(turn) for turn in run.history],
            run.input,
            [_told(turn) for turn in (run.brief.since if run.brief else ())],
            run.output or str(*run.trajectory.passed_on),
        )
        for run in runs
    ]


def _told(turn: Message) -> str:
    return f"{turn.role}: {turn.text}{''.join(map(str, turn.calls))}"


_CALL = "weather(city='Oslo')"
_TOOL_TURNS = [f"assistant: {_CALL}", f"tool: {RESULT}"]
EXPECTED = [
    ("completed", SYSTEM, [], QUESTION, [], _CALL),
    ("completed", SYSTEM, [], QUESTION, _TOOL_TURNS, ANSWER),
    ("completed", SYSTEM, [f"user: {QUESTION}", *_TOOL_TURNS, f"assistant: {ANSWER}"], THANKS, [], GOODBYE),
]
