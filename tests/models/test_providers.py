"""Each hosted adapter, through its provider's real SDK, against a loopback server."""

import time

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.composition_root import create_runtime_family
from agent_self_improvement.contracts.errors import SetupError
from agent_self_improvement.contracts.llm import ToolCall
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.testing import ScriptedModel, call
from agent_self_improvement.testing.suites import LlmClientContract
from tests.helpers import desk
from tests.helpers.hosted import ANTHROPIC, COMPATIBLE, EVERY, GEMINI, KEY, KEYS, OLLAMA, OPENAI, events, reply
from tests.helpers.servers import BrokenStream, HttpError, Verbatim, closed_port_url
from tests.helpers.wire import SIGNATURE


def openai_error(status, code, message, kind=None, **headers):
    return HttpError(status, {"error": {"message": message, "type": kind or code, "code": code}}, headers)


def anthropic_error(kind, message):
    return {"type": "error", "error": {"type": kind, "message": message}}


def gemini_quota(quota_id, delay):
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota_id}]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay},
    ]
    message = "You exceeded your current quota, please check your plan and billing details."
    return HttpError(
        429, {"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": message, "details": details}}
    )


@pytest.mark.parametrize("name", EVERY)
class TestAdapter(LlmClientContract):
    @pytest.fixture
    def connect(self, name, serve):
        factory = create_runtime_family("default").llm_factory
        return lambda model: factory.create_catalog(Settings(model=name, base_url=serve(model).url), KEYS, {}).connect(
            name
        )


@pytest.mark.parametrize("name", EVERY)
def test_a_truncated_reply_is_marked_and_a_blocked_one_fails_the_run(hosted, name):
    agent, _ = hosted(name, [reply("Half an ans", "length"), reply("", "length"), reply(finish="blocked")])
    for text, status in (("Half an ans", "completed"), ("", "failed")):
        run = agent.run("Hello")
        assert (run.output, run.status, run.cut_short) == (text, status, True)
    assert "blocked" in agent.run("Hello").error


@pytest.mark.parametrize("name", EVERY)
def test_only_our_layer_retries_a_server_error(hosted, name, no_backoff):
    agent, server = hosted(name, lambda request: HttpError(503, {"error": {"message": "Down"}}), limits={"attempts": 3})
    assert "unavailable" in agent.run("Hello").error
    assert len(server.bodies) == 3


@pytest.mark.parametrize("name", EVERY)
def test_a_dropped_stream_is_retried_and_the_listener_starts_again(hosted, name, no_backoff):
    agent, _ = hosted(name, [BrokenStream("A false start"), "The answer"])
    deltas = []
    assert agent.run("Hello", on_text=deltas.append).output == "The answer"
    restart = next(number for number, delta in enumerate(deltas) if delta.restart)
    assert "".join(delta.text for delta in deltas[restart:]) == "The answer"


@pytest.mark.slow
@pytest.mark.parametrize("name", EVERY)
def test_examples_with_tool_calls_and_a_schema_for_reflection_are_accepted(hosted, name):
    def script(request):
        if "You improve an AI agent" in request.messages[0].text:
            return desk.editing()
        taught = any(turn.calls for turn in request.messages)
        if taught and request.messages[-1].role == "user":
            return call("weather", city=request.messages[-1].text)
        return "Done"

    agent, _ = hosted(name, script, tools=["weather_tools:weather"], scorer="calls")
    agent.cases.add(
        [{"input": f"City{n}", "expected": [{"name": "weather", "arguments": {"city": f"City{n}"}}]} for n in range(24)]
    )
    outcome = agent.improve()
    assert outcome.verdict == "approved"
    assert not any("proposer was skipped" in reason for reason in outcome.reasons)


@pytest.mark.parametrize(
    ("name", "error"),
    [
        (OPENAI, openai_error(429, "rate_limit_exceeded", "Slow down", "requests", **{"Retry-After": "1"})),
        (ANTHROPIC, HttpError(429, anthropic_error("rate_limit_error", "Slow down"), {"retry-after": "1"})),
        (GEMINI, gemini_quota("GenerateRequestsPerMinutePerProjectPerModel-FreeTier", "1s")),
    ],
)
def test_a_rate_limit_waits_as_long_as_the_provider_asks(hosted, name, error):
    times = []

    def script(request):
        times.append(time.monotonic())
        return error if len(times) == 1 else "Fine"

    agent, _ = hosted(name, script)
    run = agent.run("Hello")
    assert (run.output, run.usage.calls) == ("Fine", 1)
    assert times[1] - times[0] >= 0.99


@pytest.mark.parametrize(
    ("name", "error", "cause"),
    [
        (OPENAI, openai_error(429, "insufficient_quota", "You exceeded your current quota"), "quota"),
        (GEMINI, gemini_quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier", "30s"), "quota"),
        (OPENAI, openai_error(401, "invalid_api_key", f"Incorrect API key provided: {KEY}"), "OPENAI_API_KEY"),
        (ANTHROPIC, HttpError(401, anthropic_error("authentication_error", "invalid x-api-key")), "ANTHROPIC_API_KEY"),
        (OLLAMA, HttpError(404, {"error": {"message": "model 'llama3.2' not found"}}), "not found"),
    ],
)
def test_what_cannot_pass_is_not_retried_and_stops_the_job(hosted, name, error, cause):
    agent, server = hosted(name, lambda request: error, limits={"concurrency": 1})
    with pytest.raises(SetupError, match=cause) as raised:
        agent.eval(desk.cases(5))
    assert len(server.bodies) == 1
    assert KEY not in str(raised.value)


@pytest.mark.parametrize(
    ("name", "error"),
    [
        (OPENAI, openai_error(400, "context_length_exceeded", "Your input exceeds the context window.")),
        (
            ANTHROPIC,
            HttpError(400, anthropic_error("invalid_request_error", "prompt is too long: 9 tokens > 8 maximum")),
        ),
        (
            COMPATIBLE,
            openai_error(400, 400, "the request exceeds the available context size", "exceed_context_size_error"),
        ),
    ],
)
def test_an_overflow_counts_against_the_version(hosted, name, error):
    agent, _ = hosted(name, lambda request: error)
    card = agent.eval(desk.cases(1))
    assert (card.score, card.errors) == (0, 0)
    assert "context limit" in card.results[0].evaluation.reason


def test_ollama_never_gets_a_prompt_that_it_would_silently_cut(hosted):
    agent, server = hosted(OLLAMA, ["Hi"])
    assert "context limit" in agent.run("word " * 5000).error
    assert server.bodies == []
    agent.run("Hello")
    assert server.bodies[0]["temperature"] == 0


def test_anthropics_overload_in_mid_stream_is_retried_and_both_attempts_are_metered(hosted, no_backoff):
    agent, _ = hosted(ANTHROPIC, [BrokenStream("Half way", anthropic_error("overloaded_error", "Overloaded")), "Whole"])
    card = agent.eval([{"input": "Hello", "expected": "Whole"}])
    assert (card.score, card.usage.calls) == (1, 2)


def test_anthropics_cached_tokens_count_as_input_and_cost_less(hosted):
    agent, _ = hosted(
        ANTHROPIC, [reply("A", tokens=1000), reply("B", tokens=1000, cache_read_tokens=900, cache_write_tokens=50)]
    )
    plain, cached = agent.run("Hello").usage, agent.run("Hello").usage
    assert plain.input_tokens == cached.input_tokens == 1000
    assert 0 < cached.usd < plain.usd / 2


def test_geminis_thought_signature_goes_back_unchanged(hosted):
    agent, server = hosted(GEMINI, [call("weather", city="Oslo"), "Cold"], tools=["weather_tools:weather"])
    assert agent.run("Weather?").output == "Cold"
    (asked,) = server.bodies[1]["contents"][1]["parts"]
    assert asked["thoughtSignature"] == SIGNATURE


def test_an_openai_reasoning_model_gets_responses_and_no_temperature(hosted):
    agent, server = hosted(OPENAI, ["Hi"])
    agent.run("Hello")
    assert "input" in server.bodies[0]
    assert not {"temperature", "max_tokens"} & server.bodies[0].keys()


def test_a_compatible_server_gets_no_store_field_unless_it_is_openais(hosted):
    agent, server = hosted(COMPATIBLE, ["Hi"])
    agent.run("Hello")
    assert "store" not in server.bodies[0]
    settings = Settings(model=COMPATIBLE, base_url="https://api.openai.com/v1")
    client = create_runtime_family("default").llm_factory.create_catalog(settings, {}, {}).connect(COMPATIBLE)
    assert client.model.settings == {"openai_store": False}  # It is only built, and never called.


def test_a_compatible_server_never_sees_the_openai_key_and_has_no_price(hosted):
    agent, server = hosted("openai-compatible:gpt-4o-mini", ["Hi"])
    assert agent.run("Hello").usage.usd is None
    assert KEY not in str(server.headers[0])


def test_arguments_that_are_not_json_go_back_to_the_model(hosted):
    garbled = ToolCall(name="weather", unreadable='{"city": ')
    agent, server = hosted(OPENAI, [garbled, "Sorry"], tools=["weather_tools:weather"])
    run = agent.run("Weather?")
    assert [event.outcome for event in run.events if event.type == "tool_returned"] == ["refused"]
    assert "not a JSON object" in server.model.requests[1].messages[-1].text


def test_a_stream_of_the_wrong_shape_is_an_error_that_points_at_the_server(hosted):
    agent, _ = hosted(COMPATIBLE, lambda request: BrokenStream("Half", [1]), limits={"attempts": 1})
    assert "no readable reply" in agent.run("Hello", on_text=print).error
    assert "no readable reply" in agent.run("Hello").error


@pytest.mark.parametrize("name", [OLLAMA, COMPATIBLE])
def test_a_server_of_your_own_streams_only_to_a_listener(hosted, name):
    agent, server = hosted(name, lambda request: "Hi there")
    runs = agent.run("Hello"), agent.run("Hello", on_text=print)
    assert ([body["stream"] for body in server.bodies], runs[0].usage) == ([False, True], runs[1].usage)


def test_a_slow_model_times_out_with_the_setting_to_raise(hosted):
    agent, _ = hosted(COMPATIBLE, lambda request: time.sleep(2) or "Late", limits={"model_seconds": 0.2, "attempts": 1})
    assert "limits.model_seconds" in agent.run("Hello").error


def test_an_unreachable_model_is_named_with_its_address(tmp_path, no_backoff):
    url = closed_port_url()
    error = Agent.create(tmp_path, COMPATIBLE, base_url=url).run("Hello").error
    assert f"Cannot reach {COMPATIBLE} at {url}" in error


def test_a_key_is_needed_only_for_a_call_and_may_come_from_dotenv(tmp_path, serve):
    server = serve(ScriptedModel(["Hi"]))
    assert "Set OPENAI_API_KEY" in Agent.create(tmp_path, OPENAI, base_url=server.url).run("Hello").error
    (tmp_path / ".env").write_text(f"OPENAI_API_KEY={KEY}\n")
    assert Agent.open(tmp_path).run("Hello").output == "Hi"
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("secret", ["p@ssword!here", "123456:ABC-DEF,ghIkl", "hunter2", "p@ssw!"])
def test_a_secret_with_symbols_in_it_is_not_stored(hosted, monkeypatch, secret):
    monkeypatch.setenv("SHOP_PASSWORD", secret)
    agent, _ = hosted(COMPATIBLE, ["Noted"])
    assert agent.runs.get(agent.run(f"Log in with {secret} now").id).input == "Log in with [redacted] now"


def test_a_short_secret_is_not_taken_out_of_a_longer_word(hosted, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "abc123")
    monkeypatch.setenv("SORT_KEY", "col_12")
    agent, _ = hosted(COMPATIBLE, ["Noted"])
    stored = agent.runs.get(agent.run("Sort fabc1234 by col_12 with\nabc123").id)
    assert stored.input == "Sort fabc1234 by col_12 with\n[redacted]"


def test_the_agents_base_url_is_not_used_for_another_provider():
    settings = Settings(model=COMPATIBLE, base_url="http://127.0.0.1:1/v1")
    catalog = create_runtime_family("default").llm_factory.create_catalog(settings, KEYS, {})
    assert catalog.describe(OPENAI).base_url is None
    assert catalog.describe("openai-compatible:large").base_url == settings.base_url


def test_openai_stores_nothing_and_gets_its_reasoning_back_encrypted(hosted):
    sent = events(OPENAI, reply(calls=[ToolCall(id="call_1", name="weather", arguments={"city": "Oslo"})]))
    thought = {"id": "rs_1", "type": "reasoning", "summary": [], "encrypted_content": "c2VhbGVk"}
    sent[1:1] = [
        {"type": f"response.output_item.{stage}", "sequence_number": 0, "output_index": 0, "item": thought}
        for stage in ("added", "done")
    ]
    agent, server = hosted(OPENAI, [Verbatim(sent), "Cold"], tools=["weather_tools:weather"])
    assert agent.run("Weather?").output == "Cold"
    assert [(body["store"], body["include"]) for body in server.bodies] == [
        (False, ["reasoning.encrypted_content"])
    ] * 2
    *_, reasoning, asked, result = server.bodies[1]["input"]
    assert (reasoning["encrypted_content"], asked["call_id"], result["call_id"]) == ("c2VhbGVk", "call_1", "call_1")


def test_gemini_is_told_to_log_nothing(hosted):
    agent, server = hosted(GEMINI, ["Hi"])
    agent.run("Hello")
    assert server.bodies[0]["store"] is False


def piece(arguments, name=None, call_id=None, index=0):
    return {"index": index, "id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


OSLO, LIMA = '{"city": "Oslo"}', '{"city": "Lima"}'


@pytest.mark.parametrize("name", [OLLAMA, COMPATIBLE])
@pytest.mark.parametrize(
    "pieces",
    [
        [piece(OSLO, "weather", "a"), piece(LIMA, "weather", "b")],
        [piece(OSLO, "weather", "a", None), piece(LIMA, "weather", "b", None)],
        [piece(OSLO, "weather"), piece(LIMA, "weather")],
        [piece("", "weather", "a"), piece(OSLO), piece("", "weather", "b"), piece(LIMA[:4]), piece(LIMA[4:])],
        [piece(OSLO[:4], "weather", "a"), piece(OSLO[4:], "weather", "a"), piece(LIMA, "weather", "b", 1)],
        [piece("", "weather", "a"), piece("", "weather", "b", 1), piece(OSLO), piece(LIMA, index=1)],
    ],
    ids=["same index", "no index", "no ids", "in fragments", "name repeated", "interleaved"],
)
def test_two_streamed_calls_both_run_however_they_are_numbered(hosted, name, pieces):
    first, *rest = events(name, reply())
    chunks = [first | {"choices": [{"index": 0, "delta": {"tool_calls": [each]}}]} for each in pieces]
    agent, _ = hosted(name, [Verbatim([first, *chunks, *rest]), "Cold"], tools=["weather_tools:weather"])
    run = agent.run("Weather?", on_text=print)
    assert [str(each) for each in run.calls] == ["weather(city='Oslo')", "weather(city='Lima')"]
    assert [event.outcome for event in run.events if event.type == "tool_returned"] == ["ran", "ran"]
