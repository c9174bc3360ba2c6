"""Spans that arrive over OTLP become runs."""

import gzip
import json
import time
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.capture import otlp
from agent_self_improvement.capture.conversations import read_conversations
from agent_self_improvement.contracts.errors import InputError
from tests.helpers import flows
from tests.helpers.spans import asks_for, batch, chat, conversations, result, said, send, span

TALK = (
    said("system", "You track parcels."),
    said("user", "Where is order 7?"),
    asks_for("track", "c1", order=7),
    result("c1", "In Oslo"),
    said("assistant", "It is in Oslo."),
    said("user", "Thanks"),
    said("assistant", "Any time."),
)
WHOLE = [[("Where is order 7?", [("track(order=7)", "In Oslo")], "It is in Oslo."), ("Thanks", [], "Any time.")]]
UNJOINED = [span(n, n, chat(*TALK[:end]), at=10 * n) for n, end in enumerate((3, 5, 7), 1)]
"""As from an instrumented SDK alone: a trace for each request, and no session."""
ANN = {"user.id": "ann", "session.id": "monday"}
NESTED = [
    span(1, 1, ANN, seconds=9),
    span(1, 2, chat(*TALK[:3]), parent=1, at=1),
    span(1, 3, {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "track"}, parent=1, at=3),
    span(1, 4, chat(*TALK[:5]), parent=1, at=5),
]


def stored_text(agent):
    with agent._runtime.store.read() as uow:
        spans = uow.spans.around([f"{trace:032x}" for trace in range(10)])
    return json.dumps([*agent._runtime.store.dump()]) + str(spans)


@pytest.mark.parametrize("order", [*permutations(range(3))], ids=str)
def test_calls_that_share_nothing_but_their_messages_join_up_in_any_order(make_agent, order):
    agent = make_agent()
    for position in (*order, *order):
        send(agent, UNJOINED[position])
    assert conversations(agent) == WHOLE
    assert sorted(run.usage.tokens for run in agent.runs.list()) == [12, 24]


@pytest.mark.parametrize("order", [(1, 2, 3, 0), (0, 3, 2, 1), (3, 0, 1, 2)], ids=str)
def test_a_late_span_completes_its_run_which_keeps_its_id_and_feedback(make_agent, order):
    agent, ids = make_agent(), set()
    for position in order:
        send(agent, NESTED[position])
        for run in agent.runs.list():
            ids.add(agent.feedback(run.id, rating=0).run_id)
    (run,) = agent.runs.list()
    assert (conversations(agent), ids, run.user, run.usage.calls) == ([WHOLE[0][:1]], {run.id}, "ann", 2)
    assert (run.session.partition("#")[0], run.brief.system) == ("monday", "You track parcels.")
    assert len(agent.runs.feedback_on(run.id)) == 1


def test_two_runs_that_turn_out_to_be_one_keep_the_feedback_of_both(make_agent):
    agent, talk = make_agent(), (*TALK[:4], asks_for("track", "c2", order=8), result("c2", "In Rome"), TALK[4])
    first, middle, last = (span(n, n, chat(*talk[:end]), at=10 * n) for n, end in enumerate((3, 5, 7), 1))
    send(agent, first, last)
    assert len(agent.runs.list()) == 2
    agent.feedback(f"{3:032x}", rating=0)
    send(agent, middle)
    (run,) = agent.runs.list()
    assert (len(agent.runs.get(run.id).calls), agent.runs.feedback_on(run.id)[0].rating) == (2, 0)


def test_strangers_who_open_alike_stay_apart(make_agent):
    agent, hello = make_agent(), (said("user", "Hi"), said("assistant", "Hello"))
    for n in (1, 2):
        send(agent, span(n, 1, chat(*hello), at=n))
    for n, name in enumerate(("Ann", "Bo"), 3):
        send(agent, span(n, 1, chat(*hello, said("user", f"I am {name}"), said("assistant", "Noted")), at=n))
    assert conversations(agent) == [[("Hi", [], "Hello"), (f"I am {name}", [], "Noted")] for name in ("Ann", "Bo")]


def test_a_pipelines_side_calls_stay_inside_the_one_run(make_agent):
    agent = make_agent()
    top = {"openinference.span.kind": "CHAIN", "input.value": {"question": "Open today?"}, "output.value": "Yes."}
    rewrite = chat(said("system", "Make a query."), said("user", "Open today?"), said("assistant", "hours"))
    answer = chat(said("system", "Answer."), said("user", "Docs: 9 to 5. Open today?"), said("assistant", "Yes."))
    guard = chat(said("system", "Is it safe?"), said("user", "Yes."), said("assistant", "safe"))
    for number, each in enumerate((rewrite, answer, guard), 2):
        send(agent, span(1, number, each, parent=1, at=2 * number))
    send(agent, span(1, 1, top, seconds=20))
    (run,) = agent.runs.list()
    assert (run.input, run.output, run.usage.calls, run.brief.system) == ("Open today?", "Yes.", 3, "Answer.")


def test_errors_and_cut_replies_are_kept(make_agent):
    agent, failed = make_agent(), {"status": {"code": 2, "message": "No such order"}}
    send(agent, *NESTED[:2], NESTED[2] | failed, NESTED[3])
    send(agent, span(2, 1, {**chat(*TALK[:3]), "gen_ai.output.messages": []}, status={"code": 2, "message": "429"}))
    send(agent, span(3, 1, chat(*TALK[5:]) | {"gen_ai.response.finish_reasons": "length"}))
    with_a_tool, broken, cut = (agent.runs.get(f"{trace:032x}") for trace in (1, 2, 3))
    assert [(use.failed, use.result) for use in with_a_tool.trajectory.tool_uses] == [(True, "No such order")]
    assert (broken.status, broken.error, cut.cut_short) == ("failed", "429", True)


def test_other_services_spans_leave_nothing_behind(make_agent):
    agent = make_agent(traces={"services": ["shop"]})
    send(agent, span(1, 1, {"db.statement": "SELECT secret"}))
    send(agent, span(2, 1, chat(said("user", "A secret"), said("assistant", "Yes"))), service="payroll")
    send(agent, span(3, 1, chat(said("user", "A secret"), said("assistant", "Yes"))), scope="agent_self_improvement")
    send(agent, span(4, 1, chat(*TALK[5:], **{"http.request.header.cookie": "secret"})))
    assert (len(agent.runs.list()), "secret" in stored_text(agent)) == (1, False)


def test_erasure_reaches_the_spans_and_a_retry_does_not_bring_them_back(make_agent):
    agent = make_agent()
    send(agent, *NESTED)
    agent.erasure.erase("ann")
    assert "Oslo" not in stored_text(agent)
    send(agent, *NESTED[1:])
    send(agent, NESTED[0])
    assert (agent.runs.list(), "Oslo" in stored_text(agent)) == ([], False)


def test_erasure_takes_a_case_that_was_made_before_a_late_span_named_its_user(make_agent):
    agent = make_agent()
    send(agent, *NESTED[1:])
    agent.insights.find(max_calls=1)
    assert agent.status.learn_cases + agent.status.heldout_cases == 1
    send(agent, NESTED[0])
    agent.erasure.erase("ann")
    assert "Oslo" not in stored_text(agent)


def test_retention_reaches_the_spans(make_agent):
    agent = make_agent(retention_days=30)
    send(agent, *UNJOINED)
    agent = flows.reopen(agent, (), ("days = 30.0", "days = 0.01"))
    assert (agent.upkeep.tidy().runs_deleted, "Oslo" in stored_text(agent)) == (2, False)
    send(agent, *UNJOINED)
    assert "Oslo" not in stored_text(agent)


def test_a_part_that_comes_again_after_the_spans_are_gone_spoils_nothing(make_agent):
    agent = make_agent()
    send(agent, *NESTED)
    with agent._runtime.store.write() as uow:
        uow.spans.drop_before(time.time() + 1)
    for position in (1, 0):
        send(agent, NESTED[position])
    assert conversations(agent) == [WHOLE[0][:1]]


def test_messages_that_come_as_log_records_join_their_span(make_agent):
    def record(name, **body):
        pairs = [{"key": key, "value": {"stringValue": json.dumps(it).strip('"')}} for key, it in body.items()]
        ids = {"traceId": f"{1:032x}", "spanId": f"{1:016x}"}
        return {**ids, "eventName": name, "body": {"kvlistValue": {"values": pairs}}}

    agent = make_agent()
    assert send(agent, span(1, 1, chat())).without_content == 1
    records = [record("gen_ai.user.message", content="Hi"), record("gen_ai.choice", message={"content": "Hello"})]
    agent.traces.receive(otlp.read_document({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}))
    assert conversations(agent) == [[("Hi", [], "Hello")]]


def test_traces_alone_start_no_cycle(make_agent, model):
    agent, failed = make_agent(), (*TALK[:3], result("c1", "Error: no such order"), TALK[4])
    send(agent, *(span(n, 1, chat(*failed)) for n in range(1, 30)))
    assert (wait_for(agent.cycles.run_if_due()), model.requests) == (None, [])
    assert agent.insights.find(max_calls=0)[0].count == 29


def test_an_insight_lists_no_run_that_a_late_span_has_merged_away(make_agent):
    talk = (*TALK[:4], asks_for("track", "c2", order=8), result("c2", "In Rome"), TALK[4])
    first, middle, last = (span(n, n, chat(*talk[:end]), at=10 * n) for n, end in enumerate((3, 5, 7), 1))
    send(agent := make_agent(), first, last)
    for run in agent.runs.list():
        agent.feedback(run.id, rating=0)
    (insight,) = agent.insights.find(max_calls=0)
    send(agent, middle)
    assert (len(insight.run_ids), agent.insights.get(insight.id).run_ids) == (2, (agent.runs.list()[0].id,))


def test_the_route(make_agent, connect):
    agent = make_agent()
    api, token = connect(agent), agent.tokens.create("shop", "application")
    api.headers["Authorization"] = f"Bearer {token}"

    def post(body, encoding="gzip", kind="application/json"):
        return api.post("/v1/traces", content=body, headers={"Content-Type": kind, "Content-Encoding": encoding})

    partial = api.post("/v1/traces", json=batch(span(9, 1, chat()))).json()["partialSuccess"]
    switch = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
    assert (partial["rejectedSpans"], switch in partial["errorMessage"]) == ("1", True)
    assert any(switch in step for step in agent.status.next_steps)

    assert post(gzip.compress(json.dumps(batch(*NESTED)).encode())).json() == {}
    assert not any(switch in step for step in agent.status.next_steps)
    assert api.post(f"/api/runs/{1:032x}/feedback", json={"rating": 0}).json()["user"] == "ann"
    assert (agent.status.doing.runs, agent.trends.by_version()[0].name) == (1, "imported")

    too_many = ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": [{}] * 10_001}]}])
    refused = [
        post(gzip.compress(b" " * 21_000_000, 1)),
        api.post("/v1/traces", json=batch(*[{"traceId": "01", "spanId": "01"}] * 10_001, {"spanId": "unread"})),
        post(too_many.SerializeToString(), "", "application/x-protobuf"),
        post(b"not gzip"),
        post(b"[1]", ""),
        post(b"\xff\xff", "", "application/x-protobuf"),
        post(b"{}", "br"),
        post(b"{}", "", "text/plain"),
        api.post("/v1/traces", json=batch({"spanId": "xyz"})),
        api.post("/v1/traces", json={}, headers={"Authorization": ""}),
    ]
    assert [reply.status_code for reply in refused] == [413, 413, 413, 400, 400, 400, 415, 415, 400, 401]


VALUES = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "user", "assistant", "tool", "text", "tool_call", "human", "[1]"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["role", "type", "parts", "content", "messages", "choices", "args", "kwargs", "input"]),
            inner,
            max_size=3,
        )
    ),
    max_leaves=12,
)
NAMES = st.sampled_from(["input.value", "output.value", "gen_ai.input.messages", "gen_ai.output.messages", "user.id"])


@given(st.lists(st.tuples(st.dictionaries(NAMES, VALUES), st.booleans(), st.integers(0, 4)), max_size=4))
def test_any_spans_are_read_or_refused(drawn):
    spans = [span(1, n, own | (chat() if is_chat else {}), parent) for n, (own, is_chat, parent) in enumerate(drawn, 1)]
    try:
        found = read_conversations(otlp.read_document(batch(*spans)))
    except InputError:
        return
    assert all(exchange.input.strip() for each in found.transcripts for exchange in each.exchanges)
