"""Files of traces: one conversation, as each product writes it."""

import csv
import json

import pytest

from tests.helpers.errors import raises_code
from tests.helpers.spans import asks_for, batch, chat, conversations, result, said, span

ASKED, ANSWER, COMMENT = "Where is order 7?", "It is in Oslo.", "Too late"
WHOLE = [[(ASKED, [("track(order=7)", "In Oslo")], ANSWER)]]
TOOL = {"name": "track", "description": "Finds a parcel.", "parameters": {"type": "object"}}
TOOLS = [{"type": "function", "function": TOOL}]
CALL = {"id": "c1", "type": "function", "function": {"name": "track", "arguments": '{"order": 7}'}}
TALK = [
    {"role": "system", "content": "You track parcels."},
    {"role": "user", "content": ASKED},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "In Oslo"},
    {"role": "assistant", "content": ANSWER},
]


def at(second):
    return f"2026-05-04T10:00:0{second}.000Z"


def completion(end):
    return {"choices": [{"message": TALK[end]}], "usage": {"prompt_tokens": 10, "completion_tokens": 2}}


def observations(trace="t1"):
    shared = {"traceId": trace, "parentObservationId": None, "level": "DEFAULT"}
    generations = [
        shared
        | {"id": f"g{end}", "type": "GENERATION", "startTime": at(end), "endTime": at(end), "model": "gpt-4o"}
        | {"input": {"messages": TALK[:end], "tools": TOOLS}, "output": TALK[end], "usageDetails": {"input": 10}}
        for end in (2, 4)
    ]
    tool = {"id": "o1", "type": "TOOL", "name": "track", "startTime": at(3), "endTime": at(3), "output": "In Oslo"}
    return [*generations, shared | tool | {"input": {"args": [], "kwargs": {"order": 7}}}]


TRACE = {"id": "t1", "timestamp": at(0), "userId": "ann", "sessionId": "s1", "tags": ["prod"], "bookmarked": False}
TRACE |= {"input": {"args": [ASKED], "kwargs": {}}, "output": ANSWER}
SCORE = {"id": "x", "traceId": "t1", "name": "user-feedback", "value": 0, "dataType": "BOOLEAN", "comment": COMMENT}
TOXICITY = SCORE | {"name": "toxicity", "value": 1, "comment": None}


def langchain(kind, content, **fields):
    path = ["langchain", "schema", "messages", f"{kind}Message"]
    return {"lc": 1, "type": "constructor", "id": path, "kwargs": {"content": content, **fields}}


def langsmith():
    calls = [{"name": "track", "args": {"order": 7}, "id": "c1", "type": "tool_call"}]
    talk = [langchain("System", TALK[0]["content"]), langchain("Human", ASKED), langchain("AI", "", tool_calls=calls)]
    talk += [langchain("Tool", "In Oslo", tool_call_id="c1"), langchain("AI", ANSWER)]
    extra = {"metadata": {"thread_id": "s1", "user_id": "ann"}, "invocation_params": {"tools": TOOLS}}

    def run(name, kind, second, inputs, outputs):
        ids = {"id": name, "trace_id": "top", "parent_run_id": None if name == "top" else "top", "session_id": "proj"}
        times = {"start_time": at(second), "end_time": at(second)}
        return {**ids, **times, "name": name, "run_type": kind, "inputs": inputs, "outputs": outputs, "extra": extra}

    stats = {"feedback_stats": {"user_score": {"n": 1, "avg": 0.0, "comments": [COMMENT]}}}
    return [
        run("top", "chain", 0, {"messages": [["user", ASKED]]}, {"messages": talk[1:]}) | stats,
        *(run(f"m{n}", "llm", n, {"messages": [talk[:n]]}, {"generations": [[{"message": talk[n]}]]}) for n in (2, 4)),
        run("track", "tool", 3, {"input": '{"order": 7}'}, {"output": talk[3]}),
    ]


def with_feedback(rows):
    return [row | {"user": "ann"} for row in rows[:-1]] + [rows[-1] | {"user": "ann", "rating": 0, "comment": COMMENT}]


def chat_completions():
    return [{"request": {"messages": TALK[:end], "tools": TOOLS}, "response": completion(end)} for end in (2, 4)]


def responses():
    asked = {"type": "function_call", "call_id": "c1", "name": "track", "arguments": '{"order": 7}'}
    items = [TALK[1], asked, {"type": "function_call_output", "call_id": "c1", "output": "In Oslo"}]
    answer = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]}
    shared = {"instructions": TALK[0]["content"], "tools": [{"type": "function", **TOOL}]}
    return [
        {"request": {**shared, "input": ASKED}, "response": {"output": [{"type": "reasoning"}, asked]}},
        {"request": {**shared, "input": items}, "response": {"output": [answer]}},
    ]


def anthropic():
    asked = {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "track", "input": {"order": 7}}]}
    told = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "In Oslo"}]}
    request = {"system": [{"type": "text", "text": TALK[0]["content"]}], "tools": [TOOL]}
    answer = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": ANSWER}]}
    return [{"request": request | {"messages": [TALK[1], asked, told]}, "response": answer}]


def gemini():
    asked = {"role": "model", "parts": [{"functionCall": {"name": "track", "args": {"order": 7}}}]}
    told = {"role": "user", "parts": [{"functionResponse": {"name": "track", "response": "In Oslo"}}]}
    talk = [{"role": "user", "parts": [{"text": ASKED}]}, asked, told, {"role": "model", "parts": [{"text": ANSWER}]}]
    shared = {"systemInstruction": {"parts": [{"text": TALK[0]["content"]}]}}
    shared |= {"tools": [{"functionDeclarations": [TOOL]}]}
    return [
        {"request": shared | {"contents": talk[:n]}, "response": {"candidates": [{"content": talk[n]}]}} for n in (1, 3)
    ]


def snake(row):
    return {"".join(f"_{it.lower()}" if it.isupper() else it for it in name): value for name, value in row.items()}


FILES = {
    "langfuse-api.json": [{"data": [TRACE | {"observations": observations(), "scores": [SCORE, TOXICITY]}]}],
    "langfuse-download.json": [{"trace": TRACE | {"scores": [SCORE]}, "observations": observations()}],
    "langfuse-tables.jsonl": [*map(snake, [SCORE, *observations(), TRACE])],
    "langsmith.jsonl": langsmith(),
    "langsmith.csv": langsmith(),
    "langsmith-nested.json": [[langsmith()[0] | {"child_runs": langsmith()[1:]}]],
    "chat-completions.jsonl": with_feedback(chat_completions())[::-1],
    "chat-completions.csv": with_feedback(chat_completions()),
    "responses.jsonl": with_feedback(responses()),
    "anthropic.jsonl": with_feedback(anthropic()),
    "gemini.jsonl": with_feedback(gemini()),
}


@pytest.fixture
def write(tmp_path):
    def save(name, rows):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        if path.suffix != ".csv":
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
            return path
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, [*dict.fromkeys(name for row in rows for name in row)])
            writer.writeheader()
            writer.writerows(
                {k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in it.items()} for it in rows
            )
        return path

    return save


def feedback(agent):
    return [(it.user, it.rating, it.comment) for run in agent.runs.list() for it in agent.runs.feedback_on(run.id)]


@pytest.mark.parametrize("name", FILES)
def test_every_format_reads_the_same(make_agent, write, name):
    agent, path = make_agent(), write(name, FILES[name])
    assert [(done.added, done.feedback) for done in map(agent.runs.import_file, [path] * 2)] == [(1, 1), (0, 0)]
    assert (conversations(agent), feedback(agent)) == (WHOLE, [("ann", 0, COMMENT)])
    brief = agent.runs.list()[0].brief
    assert (brief.system, [tool.name for tool in brief.tools]) == ("You track parcels.", ["track"])


@pytest.mark.parametrize("name", ["traces.csv", "traces.jsonl"])
def test_langfuses_table_of_traces_has_a_column_for_each_score(make_agent, write, name):
    agent = make_agent()
    rows = [TRACE | {"user-feedback": [0], "toxicity": [0.1]}, TRACE | {"id": "t2", "user-feedback": None}]
    done = agent.runs.import_file(write(name, rows))
    assert (conversations(agent), feedback(agent)) == ([[(ASKED, [], ANSWER)] * 2], [("ann", 0, None)])
    assert done.columns == {"user-feedback": "rating", "toxicity": "ignored"}


@pytest.mark.parametrize("more", [{"environment": "prod"}, {"bookmarked": False}], ids=["plain", "langfuse"])
def test_a_column_of_ratings_is_kept_whichever_format_the_row_is_taken_for(make_agent, write, more):
    agent, row = make_agent(), {"id": 1, "timestamp": at(0), "input": ASKED, "output": ANSWER, "userId": "ann"}
    agent.runs.import_file(write("log.jsonl", [row | more | {"thumbs": "down", "comment": COMMENT}]))
    assert feedback(agent) == [("ann", 0, COMMENT)]


def test_langfuses_separate_files_can_come_together_or_one_by_one(make_agent, write):
    tables = {"traces": [TRACE], "scores": [SCORE], "observations": observations()}
    paths = [write(f"export/{name}.jsonl", [*map(snake, rows)]) for name, rows in tables.items()]
    together, apart = make_agent(), make_agent(folder="other")
    together.runs.import_file(paths[0].parent)
    with raises_code("no_conversations"):
        apart.runs.import_file(paths[1])
    for path in paths:
        apart.runs.import_file(path)
    for agent in (together, apart):
        assert (conversations(agent), feedback(agent)) == (WHOLE, [("ann", 0, COMMENT)])


def test_a_score_with_another_meaning_is_a_rating_only_if_it_is_named(make_agent, write):
    agent, path = make_agent(), write("t.jsonl", [TRACE | {"scores": [TOXICITY, SCORE | {"name": "thumbs_down"}]}])
    assert (agent.runs.import_file(path).feedback, feedback(agent)) == (0, [])
    with raises_code("missing_column"):
        agent.runs.import_file(path, columns={"rating": "tone"})
    agent.runs.import_file(path, columns={"rating": "toxicity"})
    assert feedback(agent) == [("ann", 1, None)]


def test_otlp_as_a_collector_writes_it(make_agent, write):
    talk = said("user", ASKED), asks_for("track", "c1", order=7), result("c1", "In Oslo"), said("assistant", ANSWER)
    padding = span(9, 1, {"db.statement": "x" * 1_100_000})
    rows = [batch(span(1, 2, chat(*talk), at=5), padding), *[batch(span(1, 1, chat(*talk[:2])))] * 2]
    agent = make_agent()
    assert (agent.runs.import_file(write("spans.json", rows)).notes, conversations(agent)) == ((), WHOLE)
    with raises_code("no_content", match="OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"):
        agent.runs.import_file(write("empty.json", [batch(span(2, 1, chat()))]))


STRANGE = {"vector": [0.1], "mode": "x"}


@pytest.mark.parametrize(
    ("row", "code"),
    [
        ({"request": STRANGE, "response": STRANGE}, "no_conversations"),
        ({"request": {"input": "Embed me"}, "response": {"data": [{"embedding": [0.1]}]}}, "no_conversations"),
        ({"request": ASKED, "response": STRANGE}, "no_conversations"),
        (TRACE | {"input": STRANGE}, "no_conversations"),
        (TRACE | {"output": STRANGE}, "no_conversations"),
        ({"input": STRANGE, "output": ANSWER}, "unreadable_input"),
    ],
)
def test_what_is_not_understood_is_never_stored_as_json(make_agent, write, row, code):
    agent = make_agent()
    with raises_code(code, match="line 1"):
        agent.runs.import_file(write("log.jsonl", [row]))
    assert agent.runs.list() == []


def test_a_log_with_some_such_rows_names_the_first_and_keeps_failed_requests(make_agent, write):
    failed = {"request": {"messages": TALK[:2]}, "response": {"error": {"message": "Rate limit"}}}
    agent, rows = make_agent(), [failed, {"request": STRANGE, "response": STRANGE}]
    assert "line 2" in agent.runs.import_file(write("log.jsonl", rows)).notes[0]
    assert [(run.input, run.error) for run in agent.runs.list()] == [(ASKED, "Rate limit")]
