"""What every model adapter must do."""

import asyncio
from collections.abc import Callable

from agent_self_improvement.contracts.llm import Delta, LlmClient, LlmRequest, Message, ToolSpec, object_schema
from agent_self_improvement.testing.scripted import ScriptedModel, call

Connect = Callable[[ScriptedModel], LlmClient]

WEATHER = ToolSpec(
    name="weather", description="Looks up the weather.", parameters=object_schema(city={"type": "string"})
)
CHAT = (
    Message(role="system", text="Be brief."),
    Message(role="user", text="Hello"),
    Message(role="assistant", text="Hi"),
    Message(role="user", text="Is it cold in Tromsø?"),
)


class LlmClientContract:
    """Needs `connect`: given a ScriptedModel, it returns your client, talking to a server backed by that model."""

    def test_every_turn_reaches_the_model_with_the_trace_id(self, connect: Connect) -> None:
        model = ScriptedModel(["Yes."])
        asyncio.run(connect(model).complete(LlmRequest("any", CHAT, "run_1", max_output_tokens=77)))
        (received,) = model.requests
        assert [(turn.role, turn.text) for turn in received.messages] == [(turn.role, turn.text) for turn in CHAT]
        assert (received.trace_id, received.max_output_tokens) == ("run_1", 77)

    def test_text_streams_and_adds_up_to_the_reply(self, connect: Connect) -> None:
        deltas: list[Delta] = []
        client = connect(ScriptedModel(["Yes, très cold ❄"]))
        reply = asyncio.run(client.complete(LlmRequest("any", CHAT, "run_1", on_text=deltas.append)))
        assert len(deltas) > 1
        assert "".join(delta.text for delta in deltas) == reply.message.text == "Yes, très cold ❄"
        assert (reply.finish, reply.usage.calls) == ("stop", 1)
        assert reply.usage.input_tokens > reply.usage.output_tokens > 0

    def test_a_tool_call_and_its_result_stay_native(self, connect: Connect) -> None:
        model = ScriptedModel([call("weather", city="Tromsø"), "It is."])
        client = connect(model)

        async def converse() -> None:
            asked = (await client.complete(LlmRequest("any", CHAT, "run_1", tools=(WEATHER,)))).message
            assert [(each.name, each.arguments) for each in asked.calls] == [("weather", {"city": "Tromsø"})]
            result = Message(role="tool", text="minus five", answers=asked.calls[0])
            await client.complete(LlmRequest("any", (*CHAT, asked, result), "run_1", tools=(WEATHER,)))

        asyncio.run(converse())
        *_, asked, result = model.requests[-1].messages
        assert [tool.name for tool in model.requests[0].tools] == ["weather"]
        assert (asked.calls[0].name, asked.calls[0].arguments) == ("weather", {"city": "Tromsø"})
        assert result.role == "tool"
        assert "minus five" in result.text
