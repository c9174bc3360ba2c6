import asyncio
import gc
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psutil
import pytest
from mcp.types import INTERNAL_ERROR, INVALID_PARAMS, Tool

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.errors import InfrastructureError
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.settings import McpServer
from agent_self_improvement.contracts.tools import RunContext, ToolRefusal, ToolTraits
from agent_self_improvement.testing.suites import ToolContract
from agent_self_improvement.tools.mcp import connection as mcp_connection
from agent_self_improvement.tools.mcp.connection import McpConnection
from agent_self_improvement.tools.mcp.tool import MOST_CHARACTERS, McpTool
from tests.helpers.servers import closed_port_url

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("mcp")]

CONTEXT = RunContext(RunId.random(), None, None, {}, False)
COMMAND = (sys.executable, str(Path(__file__).parents[1] / "helpers" / "mcp_server.py"))
ENVIRONMENT = {"TOKEN": "right-token", "OLD_TOKEN": "wrong-token", "KEY": "key-value", "TWO_LINES": "one\nother"}


@contextmanager
def http_server(folder, *options, port=0):
    with subprocess.Popen([*COMMAND, "--port", str(port), *options], cwd=folder, stdout=subprocess.PIPE) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.kill()


def url_of(port):
    return f"http://127.0.0.1:{port}/mcp"


def python(source):
    return sys.executable, "-c", source


async def call(connection, tool, /, **arguments):
    async with asyncio.timeout(30):
        return await McpTool(tool, tool, connection).call(arguments, CONTEXT)


async def pid_of(connection):
    return json.loads(await call(connection, "about"))["pid"]


async def outage(connection, tool="about", /, **arguments):
    with pytest.raises(InfrastructureError) as raised:
        await call(connection, tool, **arguments)
    cause, fix = str(raised.value).splitlines()
    assert "MCP server weather" in cause and "[mcp.weather] in asi.toml" in fix
    return cause


async def comes_true(condition):
    deadline = time.monotonic() + 15
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.01)
    return condition()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def logged(folder):
    return (folder / "calls.log").read_text() if (folder / "calls.log").exists() else ""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("mcp")


@pytest.fixture(scope="module")
def stdio(folder):
    with closing(McpConnection("weather", McpServer(command=COMMAND, variables=("KEY",)), folder, ENVIRONMENT)) as made:
        yield made


@pytest.fixture(scope="module")
def http(folder):
    with http_server(folder, "--token", "right-token") as port:
        url = url_of(port).replace("//", "//ann:pass-word@") + "?key=query%2Fvalue"
        with closing(McpConnection("weather", McpServer(url=url, token_variable="TOKEN"), folder, ENVIRONMENT)) as made:
            yield made


@pytest.fixture(params=["stdio", "http"])
def shared(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def connect(tmp_path):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            closing(McpConnection("weather", McpServer(**settings), tmp_path, ENVIRONMENT))
        )


@pytest.fixture
def with_schema(connect):
    def make(schema):
        connection = connect(command=COMMAND)
        connection.tools = {"odd": Tool(name="odd", input_schema={"type": "object", **schema})}
        return McpTool("odd", "odd", connection)

    return make


class TestMcpTool(ToolContract):
    @pytest.fixture
    def tool(self, shared):
        tool = McpTool("weather_forecast", "forecast", shared)
        asyncio.run(tool.prepare())
        return tool

    @pytest.fixture
    def arguments(self):
        return {"city": "Oslo"}

    def test_the_spec_is_the_servers_and_the_name_is_ours(self, tool):
        assert (tool.spec.name, tool.spec.description) == ("weather_forecast", "Tells the weather.")
        assert list(tool.spec.parameters["properties"]) == ["city", "days"]

    def test_the_servers_annotations_are_not_believed(self, tool):
        assert tool.traits == ToolTraits()

    async def test_a_refusal_names_every_fault(self, tool):
        with pytest.raises(ToolRefusal) as raised:
            await tool.call({"town": "Oslo", "days": "many " * 500}, CONTEXT)
        for hint in ("'city' is a required", "'town' was unexpected", "Allowed: city, days", "days: 'many", "integer"):
            assert hint in str(raised.value)


def test_traits_come_from_the_operator_by_remote_name(connect):
    connection = connect(command=COMMAND, read_only=("forecast",), idempotent=("learn",))
    assert McpTool("learn", "forecast", connection).traits == ToolTraits(read_only=True)
    assert McpTool("forecast", "learn", connection).traits == ToolTraits(idempotent=True)


@pytest.mark.parametrize(
    "schema",
    [
        {},
        {"properties": {"a": True}, "additionalProperties": True},
        {"properties": {}, "allOf": [{"properties": {"b": {}}}]},
        {"properties": {"b": {"pattern": r"\p{L}"}}},
        {"properties": {"b": {"type": "word"}}},
    ],
)
def test_an_open_or_unreadable_schema_is_left_to_the_server(with_schema, schema):
    tool = with_schema(schema)
    tool.validate({"b": "text"})
    assert tool.spec.parameters["type"] == "object"
    assert all(isinstance(field, dict) for field in tool.spec.parameters["properties"].values())


def test_a_local_reference_is_followed_and_a_remote_one_is_not_fetched(with_schema):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fields = {"near": {"$ref": "#/$defs/number"}, "far": {"$ref": url_of(listener.getsockname()[1])}}
        tool = with_schema({"properties": fields, "$defs": {"number": {"type": "number"}}})
        with pytest.raises(ToolRefusal, match="near: 'one' is not of type 'number'"):
            tool.validate({"near": "one", "far": 1})
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"content": [text("a"), text("b")], "structuredContent": {"c": 1}}, "a\nb"),
        ({"content": [], "structuredContent": {"city": "Tromsø"}}, '{"city": "Tromsø"}'),
        ({"content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]}, "[image not shown: image/png]"),
        ({"content": [{"type": "resource", "resource": {"uri": "a:b", "blob": "AAAA"}}]}, "[resource not shown: a:b]"),
        ({"content": [{"type": "resource", "resource": {"uri": "a:b", "text": "words"}}]}, "words"),
        ({"content": [{"type": "resource_link", "uri": "a:b", "name": "b"}]}, "[link to a resource: a:b]"),
        ({"content": []}, ""),
    ],
)
async def test_a_result_becomes_text(stdio, result, expected):
    assert await call(stdio, "reply", result=result) == expected


async def test_a_long_result_is_cut_and_says_so(shared):
    kept, note = (await call(shared, "repeat", times=2_000_000)).splitlines()
    assert len(kept) == MOST_CHARACTERS and "Cut" in note and "2,000,000" in note


async def test_half_a_surrogate_pair_does_not_break_the_connection(shared):
    assert await call(shared, "forecast", city="\ud83d") == "Sun in \ufffd for 1 days"


async def test_a_wrong_call_is_refused_and_a_fault_is_an_outage(shared):
    pid = await pid_of(shared)
    with pytest.raises(ToolRefusal, match=r"^No such city$"):
        await call(shared, "reply", result={"content": [text("No such city")], "isError": True})
    with pytest.raises(ToolRefusal, match="Too far ahead"):
        await call(shared, "fail", code=INVALID_PARAMS, message="Too far ahead")
    assert "Disk full" in await outage(shared, "fail", code=INTERNAL_ERROR, message="Disk\nfull")
    assert await pid_of(shared) == pid


async def test_a_missing_tool_is_an_outage_until_the_server_gains_it(shared):
    tool = McpTool("forcast", "forcast", shared)
    await tool.prepare()
    assert "lacks the tool forcast" in tool.spec.description
    assert "Did you mean 'forecast'?" in await outage(shared, "forcast")
    await call(shared, "learn", name="forcast")
    assert await tool.call({}, CONTEXT) == "learnt"


async def test_a_cancelled_or_failed_call_leaves_the_others_alone(shared, folder):
    signal = f"go-{id(shared)}"
    cancelled, kept = (asyncio.create_task(call(shared, "wait", until=until)) for until in (f"no-{signal}", signal))
    assert await comes_true(lambda: logged(folder).count(signal) == 2)
    cancelled.cancel()
    await outage(shared, "fail", code=INTERNAL_ERROR, message="Disk full")
    assert await call(shared, "repeat", times=1) == "x"
    (folder / signal).touch()
    assert await kept == signal and cancelled.cancelled()


def test_one_child_serves_every_loop(stdio):
    assert asyncio.run(pid_of(stdio)) == asyncio.run(pid_of(stdio)) == wait_for(pid_of(stdio))


async def test_a_child_gets_its_folder_and_named_variables_and_not_the_terminal(connect, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("PRIVATE", "ours")
    connection = connect(command=COMMAND, variables=("KEY",))
    impatient, *others = (asyncio.create_task(call(connection, "about")) for _ in range(4))
    await asyncio.sleep(0.05)
    impatient.cancel()
    abouts = [json.loads(about) for about in await asyncio.gather(*others)]
    assert len({about["pid"] for about in abouts}) == 1
    assert Path(abouts[0]["folder"]) == tmp_path.resolve()
    environment = abouts[0]["environment"]
    assert (environment["KEY"], environment["PATH"]) == ("key-value", os.environ["PATH"])
    assert not {"PRIVATE", "TOKEN"} & set(environment)
    assert capfd.readouterr() == ("", "")


async def test_a_child_is_replaced_when_it_dies_and_ended_when_it_is_dropped(tmp_path):
    connection = McpConnection("weather", McpServer(command=COMMAND), tmp_path, {})
    cause = await outage(connection, "die")
    assert "may have taken effect" in cause and "out of memory" in cause
    second = await pid_of(connection)
    assert logged(tmp_path) == "die\n"
    psutil.Process(second).kill()
    assert await comes_true(lambda: not psutil.pid_exists(second))
    third = await pid_of(connection)
    del connection
    gc.collect()
    assert await comes_true(lambda: is_gone(third))


async def test_an_http_server_dies_and_comes_back(connect, tmp_path):
    with http_server(tmp_path) as port:
        connection = connect(url=url_of(port))
        assert "may have taken effect" in await outage(connection, "die")
    assert "is unreachable" in await outage(connection)
    assert McpTool("forecast", "forecast", connection).spec.description == "Tells the weather."
    with http_server(tmp_path, "--legacy", port=port):
        assert await call(connection, "repeat", times=1) == "x"
    with http_server(tmp_path, "--legacy", port=port):
        assert "HTTP 404" in await outage(connection, "die")  # The session was lost with the server.
        assert await call(connection, "repeat", times=1) == "x"
    assert logged(tmp_path) == "die\n"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"command": ("./no-such-program",)}, "no-such-program"),
        ({"command": python("import os; exit('Bad: ' + os.environ['KEY'])"), "variables": ("KEY",)}, "Bad: [redacted]"),
        ({"command": python("import sys; sys.stdin.read()"), "connect_seconds": 0.2}, "no answer in 0.2 s"),
        ({"command": COMMAND, "variables": ("UNSET",)}, "UNSET (`variables`) is not set"),
        ({"url": closed_port_url()}, "is unreachable"),
        ({"url": closed_port_url(), "token_variable": "UNSET"}, "UNSET (`token_variable`) is not set"),
        ({"url": closed_port_url(), "token_variable": "TWO_LINES"}, "does not hold a token"),
        ({"url": "no-scheme"}, "http://"),
        ({"url": "http://ann:pass/word@127.0.0.1/mcp"}, "not a valid URL"),
    ],
)
async def test_a_server_that_cannot_be_reached_shows_only_in_a_call(connect, settings, expected):
    connection = connect(**settings)
    tool = McpTool("forecast", "forecast", connection)
    await tool.prepare()
    tool.validate({"anything": 1})
    assert "weather is unreachable" in tool.spec.description
    assert tool.spec.parameters == {"type": "object", "properties": {}}
    assert expected in await outage(connection)


async def test_a_silent_http_server_is_given_up_on(connect):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "connect_seconds" in await outage(connect(url=url_of(listener.getsockname()[1]), connect_seconds=0.3))


async def test_after_a_failure_steps_wait_for_the_cool_down_and_calls_do_not(connect, tmp_path, monkeypatch):
    connection = connect(command=python("open('calls.log', 'a').write('.')"))
    await connection.prepare()
    await connection.prepare()
    assert logged(tmp_path) == "."
    monkeypatch.setattr(mcp_connection, "COOL_DOWN_SECONDS", 0)
    await outage(connection)
    await connection.prepare()
    assert logged(tmp_path) == "..."


async def test_no_message_shows_the_token_or_the_urls_secrets(http, connect):
    assert "HTTP 401" in await outage(connect(url=http.server.url, token_variable="OLD_TOKEN"))
    echo = f"right-token query/value {http.server.url}"
    with pytest.raises(ToolRefusal) as refused:
        await call(http, "reply", result={"content": [text(echo)], "isError": True})
    for message in (str(refused.value), await outage(http, "fail", code=INTERNAL_ERROR, message=echo)):
        assert "[redacted]" in message
        assert not any(secret in message for secret in ("right-token", "pass-word", "query", "key="))


PROGRAM = """
import asyncio, pathlib, sys
from agent_self_improvement.contracts.settings import McpServer
from agent_self_improvement.tools.mcp.tool import McpConnection, McpTool

tool = McpTool("about", "about", McpConnection("weather", McpServer(command=sys.argv[1:]), pathlib.Path(), {}))
assert tool.spec and "mcp" not in sys.modules
print(asyncio.run(tool.call({}, None)))
"""


async def test_a_program_exits_quietly_and_takes_even_a_stubborn_grandchild_along():
    launcher = python("import subprocess, sys; print('not JSON', flush=True); subprocess.run(sys.argv[1:])")
    done = subprocess.run([*python(PROGRAM), *launcher, *COMMAND, "--stubborn"], capture_output=True, timeout=40)
    assert (done.returncode, done.stderr) == (0, b"")
    assert await comes_true(lambda: is_gone(json.loads(done.stdout)["pid"]))
