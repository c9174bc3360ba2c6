import pytest

from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.settings import SandboxSettings, Settings
from agent_self_improvement.contracts.tools import RunContext, ToolDenied, ToolRefusal
from agent_self_improvement.testing import call
from agent_self_improvement.testing.suites import ToolContract
from agent_self_improvement.tools.code_execute import CodeExecute
from agent_self_improvement.tools.function_tool import FunctionTool

LIMITS = SandboxSettings(seconds=0.5, memory_mb=32, output_characters=300)
TOOL = FunctionTool("code_execute", CodeExecute(Settings(model="test:agent", sandbox=LIMITS)))


def execute(code):
    return TOOL.call({"code": code}, RunContext(RunId.random(), None, None, {}, False))


class TestCodeExecute(ToolContract):
    @pytest.fixture
    def tool(self):
        return TOOL

    @pytest.fixture
    def arguments(self):
        return {"code": "print(1)"}


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("print(6 * 7)", "42\n"),
        ("print('é')\n{'a': (1, 2)}", 'é\n{"a": [1, 2]}'),
        ("x = 1", "The code ran, and printed nothing."),
        ("import math, re, json, datetime, collections, statistics\nstatistics.mean([1, 3])", "2"),
        ("float('nan')", "NaN"),
    ],
)
async def test_it_gives_what_was_printed_and_the_last_value(code, result):
    assert await execute(code) == result


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("print('so far')\n1 / 0", "(?s)so far.*line 2.*ZeroDivisionError"),
        ("1 +", "SyntaxError"),
        ("while True: pass", "time limit"),
        ("while True: print('x' * 1000)", "(?s)Cut at 300.*(time limit|took over)"),
        ("x = 'a' * 10**9", "memory limit"),
        ("'a' * 1000", "over 300 characters"),
        ("10 ** 5000", "cannot be returned"),
        ("def f(): return f()\nf()", "RecursionError"),
        ("import socket", "No module named 'socket'"),
        ("http_request('anywhere')", "NameError"),
    ],
)
async def test_a_fault_or_a_limit_is_explained_to_the_model(code, message):
    with pytest.raises(ToolRefusal, match=message) as refusal:
        await execute(code)
    assert len(str(refusal.value)) < 700


@pytest.mark.parametrize(
    "code",
    [
        "print(open({path!r}).read())",
        "from pathlib import Path\nPath({path!r}).write_text('changed')",
        "import os\nprint(os.getenv('OURS'))",
        "try:\n    open({path!r})\nexcept Exception:\n    pass",
    ],
)
async def test_the_host_is_out_of_reach_and_an_attempt_is_reported(code, tmp_path, monkeypatch):
    (path := tmp_path / "ours.txt").write_text("hunter2")
    monkeypatch.setenv("OURS", "hunter2")
    with pytest.raises(ToolDenied, match="no files") as denial:
        await execute(code.format(path=str(path)))
    assert ("hunter2" in str(denial.value), path.read_text()) == (False, "hunter2")


async def test_nothing_is_left_from_one_call_to_the_next():
    await execute("kept = 1")
    with pytest.raises(ToolRefusal, match="NameError"):
        await execute("kept")


@pytest.mark.parametrize(
    ("tools", "on_request", "advice"),
    [
        (["workflow_modify"], None, '{"action": "add_tool", "params": {"name": "http_request"}}'),
        (["http_request"], None, "call http_request"),
        (["workflow_modify"], [], None),
        ([], None, None),
    ],
)
def test_a_missing_module_leads_to_the_tool_that_fetches_if_it_can_be_had(make_agent, tools, on_request, advice):
    def script(request):
        return last.text if (last := request.messages[-1]).answers else call("code_execute", code="import requests")

    agent = make_agent(script=script, tools=["code_execute", *tools], permissions={"on_request": on_request})
    said = agent.run("Fetch it.").output
    assert "ModuleNotFoundError" in said
    assert advice in said if advice else "http_request" not in said
