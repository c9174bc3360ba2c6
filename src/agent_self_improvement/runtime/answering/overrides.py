"""Honours what an application sends with its input, or says why that cannot be done."""

from collections.abc import Collection
from dataclasses import replace

from agent_self_improvement.contracts.artifacts import PLAIN_AGENT, Blueprint
from agent_self_improvement.contracts.events import ToolReturned
from agent_self_improvement.contracts.llm import Endpoint, LlmRequest, ToolCall
from agent_self_improvement.contracts.overrides import RequestOverrides
from agent_self_improvement.runtime.execution import Attempt
from agent_self_improvement.runtime.tool_backends import RecordedTools


def obstacle_to(
    overrides: RequestOverrides, blueprint: Blueprint, endpoint: Endpoint, *, has_entry: bool
) -> str | None:
    if has_entry and _steers_the_model(overrides):
        return (
            "This agent is a function that calls its own model, so it takes no tools, response_format, "
            "token limit or sampling parameter. Send only messages."
        )
    if overrides.shapes_the_reply and blueprint.workflow != PLAIN_AGENT:
        return "This agent has a workflow of several steps, so it takes no tools or response_format. Leave them out."
    if shared := sorted(blueprint.tools.keys() & {tool.name for tool in overrides.tools}):
        return f"The agent has tools of its own called {', '.join(shared)}. Rename yours."
    if overrides.output_schema and (overrides.tools or blueprint.tools) and not endpoint.native_tools:
        return f"{endpoint.model} cannot keep to a response_format while it has tools. Leave one of them out."
    return None


def _steers_the_model(overrides: RequestOverrides) -> bool:
    """Hints do not count. Any model may ignore them, and clients add some by themselves."""
    hints = {"verbosity", "seed", "metadata", "prompt_cache_key"}
    asked = overrides.model_dump(
        exclude={"system": True, "reasoning_effort": True, "controls": hints}, exclude_defaults=True
    )
    return any(value != {} for value in asked.values())


def without_tools(overrides: RequestOverrides, names: Collection[str]) -> RequestOverrides:
    """A case from a chat log lists the tools of its day, which the agent may have as its own."""
    return overrides.model_copy(update={"tools": tuple(tool for tool in overrides.tools if tool.name not in names)})


def apply_overrides(request: LlmRequest, overrides: RequestOverrides) -> LlmRequest:
    """Applies the tools and the settings. The messages are the caller's to add."""
    chosen = overrides.controls.tool_choice
    tools = (*request.tools, *overrides.tools)
    return replace(
        request,
        tools=overrides.tools if chosen == "required" else tools,  # An application that insists means its own.
        output_schema=overrides.output_schema,
        temperature=request.temperature if overrides.temperature is None else overrides.temperature,
        max_output_tokens=overrides.max_output_tokens or request.max_output_tokens,
        reasoning_effort=overrides.reasoning_effort or request.reasoning_effort,
        controls=overrides.controls,
    )


def pass_on(call: ToolCall, attempt: Attempt) -> ToolReturned | None:
    """Logs a call to one of the application's own tools, which is the application's to make. None for any other.

    A case from a log may have recorded what the application answered, and then the run goes on with that.
    """
    overrides, case = attempt.execution.overrides, attempt.execution.case
    if not (spec := next((tool for tool in (overrides.tools if overrides else ()) if tool.name == call.name), None)):
        return None
    logged = attempt.begin_call(call)
    returned = ToolReturned(step=attempt.path, call_id=call.id, name=call.name, outcome="passed_on", result="")
    if case and (result := RecordedTools(case.recordings).find(call, spec)) is not None:
        returned = returned.model_copy(update={"outcome": "recorded", "result": result})
    if logged.result is None:
        attempt.event_log.record(returned)
    return returned
