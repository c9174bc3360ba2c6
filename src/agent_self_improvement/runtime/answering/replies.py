"""Which replies of a model a run may act on."""

from collections.abc import Iterable

from agent_self_improvement.contracts.errors import Blocked, NoAnswer
from agent_self_improvement.contracts.events import Event, ModelReplied, StepFinished
from agent_self_improvement.contracts.llm import LlmReply, LlmRequest, Message


def to_log(reply: LlmReply, request: LlmRequest, step: str) -> ModelReplied:
    """A cut tool call may have lost arguments that still parse, and the text before it is no answer."""
    has_cut_call = reply.finish != "stop" and bool(reply.message.calls)
    message = Message(role="assistant") if has_cut_call else reply.message
    counts = reply.model_dump(include={"cache_read_tokens", "cache_write_tokens", "reasoning_tokens", "dropped"})
    return ModelReplied(
        step=step, message=message, finish=reply.finish, usage=reply.usage, model=request.model, **counts
    )


def usable(reply: ModelReplied, request: LlmRequest) -> Message:
    message, is_cut = reply.message, reply.finish == "length"
    if reply.finish == "blocked":
        raise Blocked(f"{request.model} blocked the prompt or its reply. Reword the input or the backstory.")
    if is_cut and (message.calls or not message.text.strip()):
        raise NoAnswer(
            f"{request.model} gave no answer: its output limit ran out during its reasoning or a tool call. "
            "Raise max_output_tokens, or lower reasoning_effort."
        )
    # An application's stop sequence may rightly end a reply before it begins.
    if not (message.calls or message.text.strip() or request.controls.stop):
        raise NoAnswer(f"{request.model} gave no answer: its reply was empty. Try again, or reword the input.")
    return message


def any_cut(events: Iterable[Event]) -> bool:
    """Only the reply that a step ended on counts. That is its last, unless it went back to an earlier one."""
    heard: dict[str, list[ModelReplied]] = {}
    for event in events:
        if isinstance(event, ModelReplied):
            heard.setdefault(event.step, []).append(event)
        elif isinstance(event, StepFinished) and (given := heard.get(event.step)):
            heard[event.step] = [each for each in given if each.message.text == event.output] or given
    return any(given[-1].finish == "length" for given in heard.values())
