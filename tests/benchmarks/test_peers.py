"""The benchmark harness and the relay, on small tasks and a scripted agent."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from agent_self_improvement.contracts.errors import ContextOverflow, InputError, ModelUnavailable
from agent_self_improvement.testing import ScriptedModel, call
from benchmarks.peers.__main__ import main
from benchmarks.relay import Relay

SCORING = """
from pathlib import Path

def helper(text):
    return text.strip()

def by_table(case, run):
    wanted = helper(Path(__file__).with_name("table.txt").read_text())
    return (1, "Right.") if run.output == wanted else (0, "Not what the table says.")
"""


@pytest.fixture
def task(tmp_path):
    def make(expected, **files):
        (folder := tmp_path / "task").mkdir()
        for name, count in (("cases", 12), ("test", 4)):
            rows = ({"input": f"{name} question {'x' * n}", "expected": expected} for n in range(1, count + 1))
            (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        for name, text in {"prompt_txt": "Answer.", **files}.items():
            (folder / name.replace("_", ".")).write_text(text)

    return make


@pytest.fixture
def bench(tmp_path):
    def run(model, *options):
        common = [str(tmp_path / "task"), "--out", str(tmp_path / "out"), "--model", "test:model"]
        main([*common, *options], {"test:model": model})
        return tmp_path / "out/task/test-model"

    return run


@pytest.fixture
def relay(tmp_path):
    with Relay(tmp_path / "relay", 0, quiet_seconds=0.2) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def read(folder, name):
    return json.loads((folder / "results.json").read_text())[name]


def appeared(file):
    deadline = time.monotonic() + 60
    while not file.exists():
        assert time.monotonic() < deadline, f"{file.name} never came"
        time.sleep(0.01)
    return file.read_text()


def test_json_answers_get_a_mean_score_and_a_count_of_wholly_right_ones(task, bench):
    task('{"a": "1", "b": "2"}')
    model = ScriptedModel(['{"a": "1", "b": "2"}', *['{"a": "1", "b": "3"}'] * 3])
    row = read(bench(model, "--only", "start") / "start", "Starting prompt")
    assert (row["right"], row["mean"]) == (1, 0.625)
    assert [result["score"] for result in row["results"]] == [1, 0.5, 0.5, 0.5]


def test_a_tool_task_is_marked_on_its_calls(task, bench):
    task([{"name": "play", "arguments": {"song": "a"}}], tools_py='def play(song: str):\n    """Plays."""\n')
    model = ScriptedModel([call("play", song=song) for song in "abab"])
    assert read(bench(model, "--only", "start") / "start", "Starting prompt")["right"] == 2


def test_two_runs_at_once_pay_for_each_request_once(task, bench):
    class Slow(ScriptedModel):
        async def complete(self, request):
            await asyncio.sleep(0.05)
            return await super().complete(request)

    task("7")
    model = Slow(lambda request: "7")
    with ThreadPoolExecutor() as pool:
        for run in [pool.submit(bench, model, "--only", "start", "--again") for _ in range(2)]:
            folder = run.result()
    assert len(model.requests) == 4
    assert read(folder / "start", "Starting prompt")["answering"]["cached"] == 4


@pytest.mark.slow
def test_asi_uses_the_tasks_scorer_and_the_relayed_writer_and_a_rerun_is_free(task, bench, relay, tmp_path, capsys):
    task("anything", scoring_py=SCORING, table_txt="right\n")
    model = ScriptedModel(lambda request: "wrong")
    options = "--only", "start,asi", "--max-calls", "60", "--writer-url", relay.url, "--writer-model", "dummy"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(bench, model, *options)
        while not running.done():
            for request in (tmp_path / "relay").glob("*.request.md"):
                if not (reply := request.with_name(request.name.replace("request.md", "reply.txt"))).exists():
                    reply.write_text("{}")
            time.sleep(0.02)
    folder = running.result() / "asi-60-dummy"
    asked = [file.read_text() for file in (tmp_path / "relay").glob("*.request.md")]
    assert "Not what the table says." in "".join(asked)
    assert "test question" not in "".join(asked)
    assert not [*(folder / "agent").glob("test.*")]
    row = read(folder, "asi")
    exchanges = [json.loads(line) for line in (folder / "exchanges.jsonl").read_text().splitlines()]
    assert row["writing"]["calls"] == sum(each["role"] == "writer" for each in exchanges) >= len(asked)
    assert row["answering"]["cached"] == 4  # The starting prompt was asked the same.
    assert json.loads((folder / "outcome.json").read_text())["reasons"]
    assert "| asi | Starting prompt | +0.0 |" in capsys.readouterr().out

    paid = len(model.requests)
    bench(model, *options, "--again")
    assert (len(model.requests), len([*(tmp_path / "relay").glob("*.request.md")])) == (paid, len(asked))


@pytest.mark.parametrize("is_down", [lambda text: "new instruction" in text, lambda text: text.startswith("cases")])
def test_an_outage_leaves_gepa_unfinished_and_an_overflow_is_a_wrong_answer(task, bench, is_down):
    def script(request):
        if request.messages[0].text == "Long.":
            return ContextOverflow("test:model", "Too long.")
        if is_down(request.messages[-1].text) and len(model.requests) > 6 and not is_back:
            return ModelUnavailable("Down.")
        return "```\nLong.\n```" if "new instruction" in request.messages[-1].text else "0"

    task("7")
    model, is_back = ScriptedModel(script), False
    with pytest.raises(ModelUnavailable):
        bench(model, "--only", "gepa", "--max-calls", "30")
    is_back = True
    assert read(bench(model, "--only", "gepa", "--max-calls", "30") / "gepa-30", "GEPA")["right"] == 0
    assert any(request.messages[0].text == "Long." for request in model.requests)


def test_a_scoring_file_without_a_scorer_is_refused(task, bench):
    task("7", scoring_py="def check(reply): ...\n")
    with pytest.raises(InputError, match=r"exactly one function of \(case, run\)"):
        bench(ScriptedModel([]), "--only", "start")


@pytest.mark.parametrize("stream", [False, True])
def test_the_relay_shows_the_request_and_returns_the_whole_reply(relay, tmp_path, stream):
    (tmp_path / "relay/4.reply.txt").write_text("From an earlier run.")
    form = {"type": "json_schema", "json_schema": {"name": "reply", "schema": {"required": ["edits"]}}}
    messages = [{"role": "system", "content": "Be exact."}, {"role": "user", "content": "Two\nlines"}]
    with openai.OpenAI(base_url=relay.url, api_key="none", timeout=60) as client, ThreadPoolExecutor() as pool:
        asking = pool.submit(
            client.chat.completions.create, model="m", messages=messages, response_format=form, stream=stream
        )
        shown = appeared(tmp_path / "relay/5.request.md")
        (tmp_path / "relay/5.reply.txt").write_text("")
        time.sleep(0.3)
        (tmp_path / "relay/5.reply.txt").write_text('{"edits": []}\n')
        (reply,) = asking.result() if stream else [asking.result()]
    assert all(text in shown for text in ("Be exact.", "Two\nlines", '"edits"'))
    assert (reply.choices[0].delta if stream else reply.choices[0].message).content == '{"edits": []}'
    assert reply.usage.prompt_tokens > reply.usage.completion_tokens > 0
