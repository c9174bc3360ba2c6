"""Honours what an application sends with its input, or says why that cannot be done."""

from collections.abc import Collection
from dataclasses import replace

from agent_self_improvement.contracts.artifacts import PLAIN_AGENT, Blueprint
from agent_self_improvement.contracts.llm import Endpoint, LlmRequest, ToolCall
from agent_self_improvement.contracts.overrides import NO_BRIEF, RequestOverrides
from agent_self_improvement.contracts.runs import ToolReturned
from agent_self_improvement.runtime.execution import Attempt


def obstacle(brief: RequestOverrides, blueprint: Blueprint, endpoint: Endpoint, *, has_entry: bool) -> str | None:
    if has_entry and brief != NO_BRIEF.model_copy(update={"system": brief.system}):
        return (
            "This agent is a function that calls its own model, so it takes no tools, response_format, "
            "token limit or sampling parameter. Send only messages."
        )
    if brief.shapes_the_reply and blueprint.workflow != PLAIN_AGENT:
        return "This agent has a workflow of several steps, so it takes no tools or response_format. Leave them out."
    if shared := sorted(blueprint.tools.keys() & {tool.name for tool in brief.tools}):
        return f"The agent has tools of its own called {', '.join(shared)}. Rename yours."
    if brief.output_schema and (brief.tools or blueprint.tools) and not endpoint.native_tools:
        return f"{endpoint.model} cannot keep to a response_format while it has tools. Leave one of them out."
    return None


def without_tools(brief: RequestOverrides, names: Collection[str]) -> RequestOverrides:
    """A case from a chat log lists the tools of its day, which the agent may have as its own."""
    return brief.model_copy(update={"tools": tuple(tool for tool in brief.tools if tool.name not in names)})


def applied(request: LlmRequest, brief: RequestOverrides) -> LlmRequest:
    chosen = brief.controls.tool_choice
    tools = (*request.tools, *brief.tools)
    return replace(
        request,
        messages=(*request.messages, *brief.since),
        tools=brief.tools if chosen == "required" else tools,  # An application that insists means its own.
        output_schema=brief.output_schema,
        temperature=request.temperature if brief.temperature is None else brief.temperature,
        max_output_tokens=brief.max_output_tokens or request.max_output_tokens,
        controls=brief.controls,
    )


def pass_on(call: ToolCall, attempt: Attempt) -> ToolReturned:
    """Logs a call that the application is to make."""
    trail = attempt.begin_call(call)
    returned = ToolReturned(step=attempt.path, call_id=call.id, name=call.name, outcome="passed_on", result="")
    if trail.result is None:
        attempt.event_log.record(returned)
    return returned
