"""Reports show two versions' conversations side by side, and an evaluation's as transcripts."""

import json

import pytest

from tests.helpers import shop
from tests.helpers.errors import raises_code


def clerk(request):
    """The untaught one asks in other words, and then only looks the order up."""
    reply = shop.clerk(request)
    if "Act" in request.messages[0].text or request.messages[-1].role == "tool":
        return reply
    return "<b>Number</b> | please" if isinstance(reply, str) else reply.model_copy(update={"name": "status"})


@pytest.fixture
def agent(make_agent, write_code):
    write_code("shop.py", shop.SOURCE)
    cases = [shop.conversation(number) for number in range(4)]
    return make_agent("Help.", script=clerk, environment="shop:Shop", scorer="state", cases=cases)


def test_a_report_marks_where_the_conversations_part(agent, tmp_path):
    report = agent.reports.get(agent.propose(backstory="Act.").proposal_id)
    talk = report.case_groups["Fixed"][0].conversations
    assert (talk.parts_at, talk.calls_part_at, talk.after_reason) == (1, 2, "")
    assert [line.kind for line in talk.turns[1].after] == ["user", "call", "result", "agent"]
    assert [side[1].text[:6] for side in (talk.turns[1].before, talk.turns[1].after)] == ["status", "cancel"]
    for name in ("report.html", "report.md"):
        agent.reports.write(report, tmp_path / name)
    assert "&lt;b&gt;Number" in (tmp_path / "report.html").read_text()
    assert "agent: ` <b>Number</b> \\| please ` |" in (tmp_path / "report.md").read_text()


def test_transcripts_hold_every_try(agent, tmp_path):
    agent.reports.write_transcripts(agent.eval([shop.conversation()], repeats=2), tmp_path / "all.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "all.jsonl").read_text().splitlines()]
    assert [(row["try"], row["score"], len(row["turns"])) for row in rows] == [(1, 0, 6), (2, 0, 6)]
    assert rows[0]["turns"][3]["calls"] == [{"name": "status", "arguments": {"order": "7"}}]


def test_a_report_replaces_an_earlier_one_and_never_a_file_of_cases(agent, tmp_path):
    (cases := tmp_path / "cases.jsonl").write_text(rows := json.dumps(shop.conversation()))
    card = agent.eval(cases)
    for write in (agent.reports.write_transcripts, lambda card, path: agent.reports.write_scores(card, path, ".xml")):
        for _ in range(2):
            write(card, tmp_path / "all.jsonl")
        with raises_code("would_overwrite"):
            write(card, cases)
    assert cases.read_text() == rows
