"""A run in the shapes that OpenAI's clients read."""

import json
from typing import Any

from agent_self_improvement.contracts.errors import BreakerOpen, ContextOverflow, NoAnswer
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.server.gateway.handoffs import call_id

Json = dict[str, Any]

FAILURES = {
    ContextOverflow.__name__: (400, "context_length_exceeded"),
    BreakerOpen.__name__: (503, "breaker_open"),
    NoAnswer.__name__: (502, "no_answer"),
}


def heading(run_id: str, created: float, model: str, kind: str) -> Json:
    return {"id": run_id, "object": kind, "created": int(created), "model": model}


def completion(run: Run, model: str) -> Json:
    calls = tool_calls(run)
    message = {"role": "assistant", "content": run.output or (None if calls else ""), "refusal": None}
    choice = {"index": 0, "message": message | ({"tool_calls": calls} if calls else {}), "logprobs": None}
    return heading(run.id, run.started_at.timestamp(), model, "chat.completion") | {
        "choices": [choice | {"finish_reason": finish_reason(run)}],
        "usage": usage(run),
        "system_fingerprint": f"version_{run.version or 'candidate'}",
    }


def tool_calls(run: Run) -> list[Json]:
    return [
        {
            "id": call_id(run, number),
            "type": "function",
            "function": {
                "name": call.name,
                "arguments": call.unreadable or json.dumps(call.arguments, ensure_ascii=False),
            },
        }
        for number, call in enumerate(run.trajectory.passed_on)
    ]


def finish_reason(run: Run) -> str:
    return "length" if run.cut_short else "tool_calls" if run.trajectory.passed_on else "stop"


def usage(run: Run) -> Json:
    used = run.usage
    return {"prompt_tokens": used.input_tokens, "completion_tokens": used.output_tokens, "total_tokens": used.tokens}


def fault(run: Run) -> tuple[int, str, str] | None:
    """The status, the message and the code, for a run that has no answer."""
    if run.status == "completed":
        return None
    if run.status == "failed":
        status, code = FAILURES.get(run.failure or "", (502, "run_failed"))
        summary = (run.error or "").partition("\n")[0]  # What follows is a traceback, which is the operator's to see.
        return status, f"{summary} ({run.id})", code
    return (
        409,
        f"{run.id} is {run.status}, and has no answer yet. The operator sees it in `asi status`.",
        f"run_{run.status}",
    )
