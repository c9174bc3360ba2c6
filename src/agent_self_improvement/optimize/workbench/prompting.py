"""What all who ask a model for edits have in common: laying out a request, and reading the reply."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from agent_self_improvement.contracts.evaluation import CaseResult
from agent_self_improvement.contracts.improvement import Workbench
from agent_self_improvement.contracts.llm import JsonSchema, Message, ToolSpec
from agent_self_improvement.text.formatting import as_text
from agent_self_improvement.text.model_json import own_object

Reply = TypeVar("Reply", bound=BaseModel)

ADVICE = "A stronger proposer_model in asi.toml may do better."
MORE_ROOM = "Raise that model's max_output_tokens, under [models] in asi.toml."


def request(brief: str, sections: Mapping[str, str]) -> list[Message]:
    study = "\n\n".join(f"# {title}\n{body}" for title, body in sections.items() if body)
    return [Message(role="system", text=brief), Message(role="user", text=study)]


def tagged(texts: Mapping[str, str]) -> str:
    return "\n".join(f'<part name="{name}">\n{text.strip()}\n</part>' for name, text in texts.items())


def schemas_involved(own: Sequence[ToolSpec], results: Sequence[CaseResult]) -> str:
    """Of the tools that were called or expected. An application's or a function's are known only from its runs."""
    offered = (tool for it in results if it.evaluation.trajectory for tool in it.evaluation.trajectory.tools)
    names = {call.name for it in results for call in (*(it.case.expected_calls or ()), *it.evaluation.calls)}
    tools = {tool.name: tool for tool in (*offered, *own)}
    return "\n".join(f"{name}: {as_text(tool.parameters)}" for name, tool in tools.items() if name in names)


async def consult(
    workbench: Workbench, messages: Sequence[Message], schema: JsonSchema, kind: type[Reply]
) -> Reply | None:
    """Asks once more if the reply is cut short or unreadable. Returns None if the second is no better."""
    for _ in range(2):
        reply = await workbench.ask(messages, schema)
        with suppress(ValidationError):
            if reply.finish == "stop":
                return kind.model_validate(own_object(reply.message.text, [*kind.model_fields]))
        fault = "was not the JSON asked for" if reply.finish == "stop" else "was cut short"
        *earlier, last = messages
        again = f"{last.text}\n\nYour last reply {fault}. Write a shorter one."
        messages = [*earlier, Message(role="user", text=again)]
    advice = MORE_ROOM if reply.finish == "length" else ADVICE
    workbench.note(f"Skipped a reply of the writer that {fault}. {advice}")
    return None
