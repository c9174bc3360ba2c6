"""What holds users' text is for its owner alone, and no export holds a key."""

import gzip
import os
import stat

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from agent_self_improvement import Agent
from agent_self_improvement.testing import call
from agent_self_improvement.transfer import restore
from agent_self_improvement.workflows.engine.queue_database import open_engine
from tests.helpers import desk
from tests.helpers.flows import reopen


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def open_to_others(folder):
    paths = (path for path in folder.rglob("*") if stat.S_IMODE(path.stat().st_mode) & 0o077)
    return {path.relative_to(folder).as_posix() for path in paths}


def write_everything(agent):
    folder = agent.folder
    agent.run("My bill is wrong", user="ann")
    agent.reports.write(agent.reports.get(agent.improve().proposal_id), folder / "report.html")
    agent.reports.write_scores(agent.eval(), folder / "scores.xml", ".xml")
    agent.exports.store(folder / "store.jsonl.gz")
    agent.exports.version(folder / "exported", with_users=True)
    with open_engine(agent._runtime.folder.queue_url(agent._runtime.settings)).connect() as queue:
        queue.exec_driver_sql("CREATE TABLE tickets (id)")


@pytest.mark.slow
@pytest.mark.parametrize("store", [None, "sqlite:///elsewhere.db"])
def test_all_but_the_settings_is_private(make_agent, store):
    agent = make_agent(cases=desk.cases(30), database=store)
    (agent.folder / "cases.csv").write_text("An earlier export, open to all")
    write_everything(agent)
    for name in ("cases.csv", "cases.xlsx"):
        agent.cases.export(agent.folder / name)
    assert open_to_others(agent.folder) == {"asi.toml"}


@pytest.mark.slow
def test_what_an_earlier_release_wrote_is_made_private_on_opening(make_agent):
    write_everything(agent := make_agent(cases=desk.cases(30)))
    (agent.folder / ".asi" / "outputs").unlink()
    for name in (".env", "notes.md"):
        (agent.folder / name).write_text("")
    for path in agent.folder.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    reopen(agent)
    assert open_to_others(agent.folder) == {"asi.toml", "notes.md"}

    (agent.folder / "report.html").chmod(0o644)
    assert Agent.open(agent.folder) and "report.html" in open_to_others(agent.folder)  # That was the operator's choice.


BODY = "Zq7" * 12
PASTED = [
    f"my key is sk-proj-{BODY}",
    f"line one\nsk-ant-{BODY}\nline three",
    f"密钥是sk-{BODY}谢谢",
    f"ghp_{BODY} and gsk_{BODY}",
    f"AIza{BODY[:35]}",
    f"Authorization: Bearer {BODY}",
    f'{{"api_key": "{BODY}"}}',
    f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n-----END RSA PRIVATE KEY-----",
    f"postgres://ann:{BODY}@db.example/shop",
    f"https://hooks.slack.com/services/T0000000/B0000000/{BODY}",
]


def echo(request):
    last = request.messages[-1]
    return last.text if last.role == "tool" else call("send", what=last.text)


@pytest.mark.slow
def test_an_exported_store_holds_no_pasted_key_and_is_otherwise_whole(office, tmp_path):
    agent, _ = office(echo)
    user, plain = "aB3d" * 7, f"Open the document {'Xy9' * 12}"
    for text in (*PASTED, plain):
        run = agent.run(text, user=user, variables={"note": text})
        agent.feedback(run.id, rating=0, comment=text, user=user)
    assert BODY in agent.runs.list()[1].input
    agent.exports.store(file := tmp_path / "store.jsonl.gz")
    assert BODY[:12].encode() not in gzip.decompress(file.read_bytes())

    (copy := tmp_path / "copy").mkdir()
    restore(file, copy)
    runs = (restored := Agent.open(copy)).runs.list()
    assert (runs[0].input, runs[-1].input, runs[0].user, len(runs)) == (plain, "my key is [redacted]", user, 11)
    assert restored.audit.find_break() is None


@pytest.mark.slow
def test_reports_hold_no_pasted_key(make_agent):
    agent = make_agent()
    card = agent.eval([{"input": f"{'Long. ' * 10}{text}", "expected": "billing_team"} for text in PASTED])
    for kind in (".xml", ".md"):
        agent.reports.write_scores(card, file := agent.folder / f"scores{kind}", kind)
        assert ("Zq7" in file.read_text(), "[redacted]" in file.read_text()) == (False, True)

    agent.cases.add(
        [
            case | {"input": f"{case['input']} {PASTED[0]}" if n % 2 else case["input"]}
            for n, case in enumerate(desk.cases(80))
        ]
    )
    report = agent.reports.get(agent.improve().proposal_id)
    agent.reports.write(report, file := agent.folder / "report.html")
    assert (BODY in repr(report.rows), "Zq7" in file.read_text()) == (True, False)


def test_traces_hold_no_pasted_key(office, monkeypatch):
    (provider := TracerProvider()).add_span_processor(SimpleSpanProcessor(spans := InMemorySpanExporter()))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    agent, _ = office(echo)
    for text in PASTED:
        agent.run(text)
    sent = repr([dict(span.attributes) for span in spans.get_finished_spans()])
    assert ("line three" in sent, "Zq7" in sent) == (True, False)


def test_a_password_that_is_put_aside_is_kept_out_of_git(make_agent, write_code, postgres):
    write_code(".gitignore", "build")
    agent = make_agent(database=postgres.new_database())
    assert (agent.folder / ".gitignore").read_text() == "build\n.env\n"
    assert ".env" not in open_to_others(agent.folder)
