"""Images through both APIs, to each provider's real SDK."""

import json
import socket

import openai
import pytest

from agent_self_improvement.contracts.images import MAX_IMAGE_BYTES
from agent_self_improvement.testing import call
from tests.helpers.hosted import ANTHROPIC, COMPATIBLE, GEMINI, OPENAI
from tests.helpers.pictures import data_url, encoded, picture


def asking(*parts):
    content = [{"type": "input_text", "text": part} if isinstance(part, str) else part for part in parts]
    return [{"role": "user", "content": content}]


def image(url, **more):
    return {"type": "input_image", "image_url": url, **more}


def on_the_wire(body):
    """Google's SDK writes base64 in its URL-safe form."""
    return json.dumps(body).replace("-", "+").replace("_", "/")


@pytest.mark.parametrize("model", [COMPATIBLE, OPENAI, ANTHROPIC, GEMINI])
def test_images_reach_the_model_in_their_places_and_again_from_the_store(gateway, model):
    _, client, upstream = gateway([call("screenshot"), "They differ"], model)
    mislabelled = data_url("red").replace("png", "jpeg", 1)
    tools = [{"type": "function", "name": "screenshot"}]
    first = client.responses.create(
        input=asking("Before", image(mislabelled), "After", image(data_url("blue"))), tools=tools
    )
    result = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": [image(data_url("green"))]}
    assert (
        client.responses.create(input=[result], tools=tools, previous_response_id=first.id).output_text == "They differ"
    )
    sent = on_the_wire(upstream.bodies[-1])
    places = [sent.index(part) for part in ("Before", encoded("red"), "After", encoded("blue"), encoded("green"))]
    assert (places, "jpeg" in sent) == (sorted(places), False)


def test_a_chats_image_is_stored_apart_from_its_run_for_the_operator_alone(gateway, connect):
    agent, client, upstream = gateway(["Red"])
    part = {"type": "image_url", "image_url": {"url": data_url("red"), "detail": "low"}}
    asked = {
        "model": "any",
        "messages": [{"role": "user", "content": [part]}],
        "extra_headers": {"Idempotency-Key": "k"},
    }
    reply, again = (client.chat.completions.create(**asked) for _ in range(2))
    assert (upstream.bodies[0]["messages"][-1]["content"], again.id) == ([part], reply.id)
    api = connect(agent)
    shown = api.get(f"/api/runs/{reply.id}")
    assert encoded("red") not in shown.text
    got = api.get(path := f"/api/images/{shown.json()['images'][0]['id']}")
    assert (got.content, got.headers["Content-Type"]) == (picture("red"), "image/png")
    assert [api.get(path[:cut]).status_code for cut in (-48, -49)] == [200, 404]
    assert api.get(path, headers={"Authorization": f"Bearer {client.api_key}"}).status_code == 403


@pytest.mark.parametrize("model", [COMPATIBLE, OPENAI, ANTHROPIC, GEMINI])
def test_an_address_is_passed_on_or_refused_and_never_fetched(gateway, model):
    _, client, upstream = gateway(["A cat"], model)
    with socket.create_server(("127.0.0.1", 0)) as host:
        url = f"http://127.0.0.1:{host.getsockname()[1]}/cat"
        if model == GEMINI:
            with pytest.raises(openai.BadRequestError, match="data: URL"):
                client.responses.create(input=asking(image(url)))
            assert upstream.bodies == []
        else:
            client.responses.create(input=asking(image(url)))
            assert url in json.dumps(upstream.bodies[0])
        host.setblocking(False)
        with pytest.raises(BlockingIOError):
            host.accept()


def test_what_is_no_image_is_refused_and_no_file_is_read(gateway, connect, tmp_path):
    agent, client, _ = gateway()
    api = connect(agent)
    (file := tmp_path / "red.png").write_bytes(picture("red"))
    too_large = data_url("red").rstrip("=")[:100] + "AAAA" * (MAX_IMAGE_BYTES // 3)
    too_large += "A" * (-len(too_large.partition(",")[2]) % 4)
    for url in (str(file), file.as_uri(), "data:image/png;base64,%%%", "data:,", data_url("red", "BMP"), too_large):
        with pytest.raises(openai.BadRequestError, check=lambda error: error.param == "input.0.content.0"):
            client.responses.create(input=asking(image(url)))
        refusal = api.post("/api/runs", json={"input": "Look", "images": [url]})
        assert refusal.json()["code"] == ("image_too_large" if url is too_large else "invalid_image")
    assert agent.runs.list() == []
