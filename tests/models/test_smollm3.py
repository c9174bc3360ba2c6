"""SmolLM3's conversion, template and tool calls, without its weights."""

import asyncio
import json
import re
from dataclasses import replace

import pytest

from agent_self_improvement.composition_root import create_runtime_family
from agent_self_improvement.contracts.errors import SetupError
from agent_self_improvement.contracts.llm import (
    Controls,
    LlmRequest,
    Message,
    ToolCall,
    ToolSpec,
    example_call_id,
    object_schema,
)
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.models.decorators.emulated_tools import EmulatedTools
from agent_self_improvement.models.local import native_tools
from agent_self_improvement.testing import ScriptedModel, call

REPO = "HuggingFaceTB/SmolLM3-3B"
LIGHT = ToolSpec(name="light", description="Sets the light.", parameters=object_schema(state={"enum": ["on", "off"]}))
ASKING = LlmRequest("local:any", (Message(role="user", text="Light on"),), "t", tools=(LIGHT,))
ON = '{"name": "light", "arguments": {"state": "on"}}'
WIDTH = 64


def catalog(model, **options):
    settings = Settings(model=model, models={model: options})
    return create_runtime_family("default").llm_factory.create_catalog(settings, {}, {})


def write_random_model(folder, template):
    """SmolLM3's layout in two shards, with a token for each byte."""
    import ml_dtypes
    import numpy as np
    from safetensors.numpy import save_file
    from tokenizers.pre_tokenizers import ByteLevel

    vocabulary = {token: n for n, token in enumerate([*sorted(ByteLevel.alphabet()), "ĠĠ"])}
    added = [
        {"id": len(vocabulary) + n, "content": token, "special": "|" in token}
        for n, token in enumerate(["<|im_start|>", "<|im_end|>", "<think>", "</think>", "<tool_call>", "</tool_call>"])
    ]
    config = {
        "model_type": "smollm3",
        "vocab_size": len(vocabulary) + len(added),
        "bos_token_id": added[0]["id"],
        "eos_token_id": added[1]["id"],
        **dict.fromkeys(["hidden_size", "intermediate_size"], WIDTH),
        **dict.fromkeys(["num_hidden_layers", "num_attention_heads", "num_key_value_heads"], 1),
        "max_position_embeddings": 4096,
        "rope_theta": 5e6,
        "rms_norm_eps": 1e-6,
    }
    matrices = [*(f"self_attn.{it}_proj" for it in "qkvo"), *(f"mlp.{it}_proj" for it in ("gate", "up", "down"))]
    shards = (
        {"embed_tokens": (config["vocab_size"], WIDTH), "norm": WIDTH},
        {f"layers.0.{name}": (WIDTH, WIDTH) for name in matrices}
        | {f"layers.0.{name}_layernorm": WIDTH for name in ("input", "post_attention")},
    )
    draw = np.random.default_rng(0).standard_normal
    for number, shapes in enumerate(shards):
        tensors = {f"model.{name}.weight": draw(shape).astype(ml_dtypes.bfloat16) for name, shape in shapes.items()}
        save_file(tensors, folder / f"model-{number}.safetensors")
    tokenizer = {"model": {"vocab": vocabulary, "merges": [["Ġ", "Ġ"]]}, "added_tokens": added}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "chat_template.jinja").write_bytes(template)


def connect(folder, template):
    from agent_self_improvement.models.local.smollm_gguf import convert

    write_random_model(folder, template)
    convert(folder, folder / "model.gguf")
    model = f"local:{folder}/model.gguf"
    return catalog(model, native_tools=True).connect(model)


@pytest.fixture(scope="module")
def client(needs, tmp_path_factory):
    from agent_self_improvement.models.local.weights import hub

    try:
        template = hub.hf_hub_download(REPO, "chat_template.jinja", local_dir=(folder := tmp_path_factory.mktemp("m")))
    except Exception as error:
        needs(False, f"SmolLM3's chat template could not be fetched: {error}")
    return connect(folder, (folder / template).read_bytes())


def prompt_for(client, request):
    """The text that llama.cpp makes of a request."""
    prompts = []

    async def generate(sent):
        body = client._body(sent) | {"stream": False, "max_tokens": 1, "verbose": True, "grammar": 'root ::= "a"'}
        prompts.append(client._server.handle_chat_completions(body)["__verbose"]["prompt"])
        return await ScriptedModel(["a"]).complete(sent)

    asyncio.run(native_tools.complete(request, generate))
    return prompts[0]


def answer(text, request=ASKING):
    deltas = []
    reply = asyncio.run(native_tools.complete(replace(request, on_text=deltas.append), ScriptedModel([text]).complete))
    return reply.message, "".join(delta.text for delta in deltas)


def test_smollm3_has_defaults_of_its_own():
    three, two = (catalog(it).describe(it) for it in (f"local:{REPO}", "local:HuggingFaceTB/SmolLM2-135M-Instruct"))
    assert (three.native_tools, two.native_tools) == (True, False)
    assert three.context_tokens > two.context_tokens


@pytest.mark.slow
def test_the_prompt_has_the_tools_and_earlier_calls_but_no_date_and_no_thinking(client):
    shown = call("light", state="on")
    messages = (
        Message(role="system", text="Be brief. /system_override"),
        Message(role="system", text="Be kind."),
        Message(role="user", text="Light on"),
        Message(role="assistant", calls=(shown,)),
        Message(role="tool", text="lit", answers=shown),
        Message(role="assistant", calls=(ToolCall(name="light", unreadable="{state: off}"),)),
        Message(role="user", text="Light off"),
    )
    prompt = prompt_for(client, replace(ASKING, messages=messages))
    expected = "Be brief.", "Be kind.", "Sets the light.", f"<tool_call>\n{ON}\n</tool_call>", "<tool_response>\nlit"
    assert [text for text in expected if text not in prompt] == []
    assert "<tool_call>\n{state: off}\n</tool_call>" in prompt
    assert "Today" not in prompt
    assert prompt.endswith("<think>\n\n</think>\n")


@pytest.mark.slow
def test_even_random_weights_make_a_required_call_and_a_bare_choice(client):
    (made,) = asyncio.run(client.complete(replace(ASKING, controls=Controls(tool_choice="required")))).message.calls
    assert (made.name, made.arguments["state"] in ("on", "off")) == ("light", True)
    assert asyncio.run(client.complete(replace(ASKING, tools=(), choices=("yes",)))).message.text == "yes"


@pytest.mark.slow
def test_a_template_that_would_drop_the_tools_is_refused(tmp_path):
    other = connect(tmp_path, b"{% for message in messages %}{{ message.content }}{% endfor %}")
    with pytest.raises(SetupError, match="Remove native_tools"):
        asyncio.run(other.complete(ASKING))


def test_calls_are_read_and_kept_out_of_the_stream():
    text = f"One moment. <tool_call>\n{ON}\n</tool_call>\n<tool_call>{ON}"
    message, streamed = answer(text)
    assert message.text == streamed.strip() == "One moment."
    assert [str(made) for made in message.calls] == ["light(state='on')"] * 2
    assert len({made.id for made in message.calls}) == 2
    assert len(answer(text, replace(ASKING, controls=Controls(one_call=True)))[0].calls) == 1


@pytest.mark.parametrize("body", ['{"name": "light", "arguments": {state: on}}', '{"name": "light", "arguments": 3}'])
def test_a_malformed_call_is_written_again_under_a_grammar(body):
    model = ScriptedModel([f"Sure. <tool_call>{body}</tool_call>", ON])
    reply = asyncio.run(native_tools.complete(ASKING, model.complete))
    assert (reply.message.text, [str(made) for made in reply.message.calls]) == ("Sure.", ["light(state='on')"])
    assert [request.output_schema is not None for request in model.requests] == [False, True]
    assert reply.usage.calls == 1


@pytest.mark.parametrize("text", [ON, ON.replace('"', "'")])
def test_a_call_without_its_tags_is_made_and_not_shown(text):
    deltas = []
    reply = asyncio.run(
        native_tools.complete(replace(ASKING, on_text=deltas.append), ScriptedModel([text, ON]).complete)
    )
    assert ([str(made) for made in reply.message.calls], reply.message.text, deltas) == (["light(state='on')"], "", [])


def test_json_that_calls_no_tool_is_the_answer():
    text = '{"name": "lamp", "arguments": {}}'
    message, streamed = answer(text)
    assert (message.text, streamed, message.calls) == (text, text, ())


def test_an_answer_is_streamed_whole():
    message, streamed = answer("1 < 2 <")
    assert (message.text, streamed, message.calls) == ("1 < 2 <", "1 < 2 <", ())


def test_under_an_output_schema_the_reply_is_a_call_or_the_answer():
    request = replace(ASKING, output_schema=object_schema(name={"type": "string"}))
    assert answer(ON, request)[0].calls[0].arguments == {"state": "on"}
    assert answer('{"name": "light"}', request)[1] == '{"name": "light"}'


@pytest.mark.parametrize("is_native", [True, False])
def test_the_result_that_ends_an_example_is_left_out_and_every_other_result_is_shown(is_native):
    def turn(call_id, result):
        made = ToolCall(name="light", arguments={"state": "on"}, id=call_id)
        return Message(role="assistant", calls=(made,)), Message(role="tool", text=result, answers=made)

    (asked,) = ASKING.messages
    unanswered = asked, *turn(example_call_id(0, 0), "<first>"), *turn(example_call_id(0, 1), "<last>")
    answered = asked, *turn(example_call_id(1, 0), "<answered>"), Message(role="assistant", text="It is on.")
    interrupted = asked, *turn("call_1", "<real>")
    request = replace(ASKING, messages=(*unanswered, *answered, *interrupted, asked))
    model = ScriptedModel(['{"answer": "Done."}'])
    asyncio.run(native_tools.complete(request, model.complete) if is_native else EmulatedTools(model).complete(request))
    sent = "\n".join(message.text for message in model.requests[0].messages)
    assert re.findall("<(first|last|answered|real)>", sent) == ["first", "answered", "real"]
