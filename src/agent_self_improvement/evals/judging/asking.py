"""Shows the judge's model some data, and asks until its reply is JSON of the right shape."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

from pydantic import BaseModel, BeforeValidator, ValidationError

from agent_self_improvement.contracts.cases import CaseContent
from agent_self_improvement.contracts.errors import AgentFailure, InfrastructureError
from agent_self_improvement.contracts.evaluation import Ask
from agent_self_improvement.contracts.images import Image, described, described_input, joined
from agent_self_improvement.contracts.llm import JsonSchema, Message
from agent_self_improvement.text.formatting import as_text, shorten
from agent_self_improvement.text.model_json import own_object
from agent_self_improvement.text.words import pick

Shape = TypeVar("Shape", bound=BaseModel)

ATTEMPTS = 3


def one_of(spellings: Mapping[str, str]) -> BeforeValidator:
    """Takes a word in any letter case, and gives what it stands for."""
    return BeforeValidator(lambda word: spellings.get(pick(as_text(word), spellings) or ""))


def transcript(case: CaseContent) -> dict[str, str]:
    earlier = " | ".join(f"{turn.role}: {described(turn.text, turn.images)}" for turn in case.history)
    return ({"earlier turns": earlier} if earlier else {}) | {"input": described_input(case)}


async def ask_until_readable(
    ask: Ask,
    brief: str,
    data: Mapping[str, object],
    schema: JsonSchema,
    shape: type[Shape],
    images: Sequence[Image] = (),
) -> Shape:
    """Each of the `images` follows the data, under the name that it has there."""
    shown: list[str | Image] = [
        part for image in {it.key: it for it in images}.values() for part in (str(image), image)
    ]
    text, placed = joined([json.dumps(data, ensure_ascii=False), *shown])
    messages = [Message(role="system", text=brief), Message(role="user", text=text, images=placed)]
    keys = [name for name, field in shape.model_fields.items() if field.is_required()]
    for _ in range(ATTEMPTS):
        try:
            reply = await ask(messages, schema)
            if reply.finish == "stop":  # What was cut off may have overturned it.
                return shape.model_validate(own_object(reply.message.text, keys, _texts_in(data)))
        except AgentFailure as failure:
            raise InfrastructureError(f"The judge failed. {failure}") from None
        except ValidationError:
            continue
    raise InfrastructureError(
        f"The judge gave no verdict in {ATTEMPTS} tries (last: {shorten(reply.message.text, 80)!r}). "
        "Set a stronger judge_model in asi.toml.",
        code="no_verdict",
    )


def _texts_in(data: object) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, Mapping | list):
        for part in data.values() if isinstance(data, Mapping) else data:
            yield from _texts_in(part)
