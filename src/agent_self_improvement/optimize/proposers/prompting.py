"""What the proposers that ask a model have in common: showing it failures, and reading its reply."""

from collections.abc import Mapping
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from agent_self_improvement._util.model_json import own_object
from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.contracts.evaluation import CaseResult
from agent_self_improvement.contracts.improvement import Workbench
from agent_self_improvement.contracts.llm import JsonSchema, Message
from agent_self_improvement.contracts.text import as_text, shorten

Reply = TypeVar("Reply", bound=BaseModel)

FAILURES_SHOWN, LONGEST_QUOTE = 8, 600
ADVICE = "A stronger proposer_model in asi.toml may do better."


async def consult(
    workbench: Workbench, brief: str, sections: Mapping[str, str], schema: JsonSchema, kind: type[Reply]
) -> Reply:
    study = "\n\n".join(f"# {title}\n{body}" for title, body in sections.items() if body)
    reply = await workbench.ask([Message(role="system", text=brief), Message(role="user", text=study)], schema)
    if reply.finish != "stop":
        raise InfrastructureError(f"its model's reply was cut short. {ADVICE}")
    try:
        return kind.model_validate(own_object(reply.message.text, [*kind.model_fields]))
    except ValidationError:
        raise InfrastructureError(f"its model's reply was not the JSON asked for. {ADVICE}") from None


def quoted(result: CaseResult, cause: str) -> str:
    case, evaluation = result.case, result.evaluation
    fields = {
        "kind of failure": cause,
        "the application's system message": case.brief.system if case.brief else "",
        "earlier turns": " | ".join(f"{turn.role}: {turn.text}" for turn in case.history[-4:]),
        "variables": as_text(case.variables) if case.variables else "",
        "input": case.input,
        "expected": case.wanted,
        "agent gave": evaluation.answer or "(nothing)",
        "why it failed": evaluation.reason,
    }
    return as_text({name: shorten(text, LONGEST_QUOTE) for name, text in fields.items() if text})
