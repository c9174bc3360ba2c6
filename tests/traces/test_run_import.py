"""Past conversations become runs."""

import csv
import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.records import now
from agent_self_improvement.feedback.recorder import FeedbackRecorder
from agent_self_improvement.testing import call
from agent_self_improvement.traces.log_files.reader import read_log
from tests.helpers import desk, flows, live
from tests.helpers.cli import Cli

TWO_TURNS = [("Hi", "Hello"), ("Where is it?", "On its way")]


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def chat(*texts, keys=("role", "content"), roles=("user", "assistant")):
    return [dict(zip(keys, (roles[number % 2], text), strict=True)) for number, text in enumerate(texts)]


SPOKEN = [text for turn in TWO_TURNS for text in turn]
SHAPES = {
    "openai.jsonl": lines({"messages": [{"role": "system", "content": "Be kind"}, *chat(*SPOKEN)], "rating": 0}),
    "parts.jsonl": lines(
        {"messages": chat(*([{"type": "text", "text": text}] for text in SPOKEN)), "feedback": {"score": 0}}
    ),
    "sharegpt.json": json.dumps(
        [{"id": "a", "conversations": chat(*SPOKEN, keys=("from", "value"), roles=("human", "gpt")), "thumb": "down"}]
    ),
    "request.jsonl": lines({"input": chat(*SPOKEN[:3]), "response": SPOKEN[3], "helpful": False}),
    "flat.csv": "Session,Question,Answer,Feedback\n7,Hi,Hello,\n7,Where is it?,On its way,👎🏽\n",
    "titled.csv": "Export\n\nchat_id;User;Bot;Vote\n7;Hi;Hello;N/A\n;;;\n7;Where is it?;On its way;-1\n",
    "messages.csv": "conversation_id,role,content,rating\n7,Bot,Welcome,\n7,User,Hi,\n7,Bot,Hello,\n"
    "7,User,Where is it?,\n7,Bot,On its way,\n7,User,Bye,down\n",
    "backwards.tsv": "thread\tsender\ttext\ttime\tstars\n7\tai\tOn its way\t2026-01-02 10:01\t1\n"
    "7\thuman\tWhere is it?\t2026-01-02 10:01\n7\tai\tHello\t2026-01-02 10:00\n7\thuman\tHi\t2026-01-02 10:00\n",
    "cell.csv": 'conversation,rating\n"{}",0\n'.format(json.dumps(chat(*SPOKEN)).replace('"', '""')),
}


@pytest.fixture
def write(tmp_path):
    def save(text, name="log.jsonl"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


def read(path, scale=None, **columns):
    return read_log(path, columns=columns, scale=scale, encoding=None)


def exchanges(file):
    return [exchange for transcript in file.transcripts for exchange in transcript.exchanges]


class TestReading:
    @pytest.mark.parametrize("name", SHAPES)
    def test_every_shape_reads_the_same(self, write, name):
        (transcript,) = read(write(SHAPES[name], name)).transcripts
        assert [(each.input, each.output) for each in transcript.exchanges] == TWO_TURNS
        assert [[remark.said for remark in each.remarks] for each in transcript.exchanges] == [[], [{"rating": 0}]]

    @pytest.mark.parametrize(
        "middle",
        [
            [
                {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": '{"n": 1}'}}]},
                {"role": "tool", "tool_call_id": "c", "content": "Oslo"},
            ],
            [
                {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "f", "input": {"n": 1}}]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "Oslo"}]},
            ],
            [
                {"from": "function_call", "value": '{"name": "f", "arguments": {"n": 1}}'},
                {"from": "observation", "value": "Oslo"},
            ],
        ],
    )
    def test_tool_turns_stay_inside_their_exchange(self, write, middle):
        asked, answered = chat("Where?", "In Oslo")
        (only,) = exchanges(read(write(lines({"messages": [asked, *middle, answered]}))))
        assert (only.output, [(str(made), result) for made, result in only.calls]) == ("In Oslo", [("f(n=1)", "Oslo")])

    @pytest.mark.parametrize(
        ("cells", "scale", "wanted"),
        [
            (["0", "0,25", "1.0", "5E-01"], None, [0, 0.25, 1, 0.5]),
            (["UP", "thumbs_down", "👍", "TRUE", "false"], None, [1, 0, 1, 1, 0]),
            (["+1", "0", "-1"], None, [1, 0]),
            (["+1", "0", "-1"], "-1..1", [1, 0.5, 0]),
            (["1", "3", "5"], None, [0, 0.5, 1]),
            (["1", "2"], "1-5", [0, 0.25]),
        ],
    )
    def test_ratings(self, write, cells, scale, wanted):
        file = read(write("input;output;rating\n" + "".join(f"a;b;{cell}\n" for cell in cells), "a.csv"), scale)
        assert [remark.said["rating"] for each in exchanges(file) for remark in each.remarks] == wanted

    @pytest.mark.parametrize(
        "time",
        ["2026-01-13T13:00+01:00", "1768305600", "1768305600000", "13.01.2026 12:00", "1/13/26 12:00 PM", "46035.5"],
    )
    def test_times(self, write, time):
        (only,) = exchanges(read(write(f"input,output,time\na,b,{time}\n", "a.csv")))
        assert only.at == datetime(2026, 1, 13, 12, tzinfo=UTC)

    def test_two_users_with_one_conversation_id_stay_apart(self, write):
        rows = "session,user,role,content\n1,ann,user,A\n1,bot,assistant,a\n1,bob,user,B\n1,,assistant,b\n"
        found = read(write(rows, "a.csv")).transcripts
        assert [(each.user, [turn.output for turn in each.exchanges]) for each in found] == [
            ("ann", ["a"]),
            ("bob", ["b"]),
        ]

    def test_an_exports_ids_and_empty_cells_are_read_as_they_were_meant(self, write):
        first, second = read(write("user_id,input,output,expected\n42.0,a,b,NULL\nNaN,c,d,none\n", "a.csv")).transcripts
        assert (first.user, first.exchanges[0].remarks) == ("42", [])
        assert (second.user, second.exchanges[0].remarks[0].said) == (None, {"expected": "none"})

    def test_columns_can_be_named(self, write):
        file = read(
            write("q,answer,reply,mail,score\nHi,x,Hello,ann,77\n", "a.csv"),
            input="q",
            output="reply",
            user="mail",
            rating="",
        )
        assert (file.transcripts[0].user, exchanges(file)[0].output, file.columns["score"]) == (
            "ann",
            "Hello",
            "ignored",
        )

    @pytest.mark.slow
    @given(st.lists(st.text(' \n\t",;|[]{}\\é👍\u2028a1').map("x{}".format), min_size=2))
    def test_any_text_survives(self, tmp_path_factory, texts):
        path = tmp_path_factory.getbasetemp() / "any.csv"
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(
                [("session", "role", "content"), *((1, *each.values()) for each in chat(*texts))]
            )
        found = [text for each in exchanges(read(path)) for text in (each.input, each.output)]
        assert found == texts[: len(texts) // 2 * 2]

    @given(
        st.recursive(
            st.none() | st.booleans() | st.floats() | st.sampled_from(["user", "assistant", "tool", "text", "[1]", ""]),
            lambda inner: (
                st.lists(inner, max_size=3)
                | st.dictionaries(st.sampled_from(["role", "content", "type", "tool_calls", "time", "rating"]), inner)
            ),
        )
    )
    def test_any_message_is_read_or_refused_by_its_line(self, tmp_path_factory, message):
        path = tmp_path_factory.getbasetemp() / "any.jsonl"
        path.write_text(lines({"messages": [*chat("a", "b"), message]}))
        try:
            assert exchanges(read(path))[0].input == "a"
        except InputError as error:
            assert "line 1" in str(error)


def test_a_bad_file_imports_nothing_and_names_the_line(make_agent, write):
    agent, fine = make_agent(), {"input": "a", "output": "b"}
    for row, cause in (
        ({"input": "c"}, "`columns={'output': 'NAME'}`"),
        ({"input": " ", "output": "d"}, "no input"),
        ({**fine, "answer": "e"}, "could each be the output"),
        ({**fine, "rating": 3}, "`scale='1-5'`"),
        ({**fine, "rating": "meh"}, "the rating 'meh'"),
        ({**fine, "time": "01/02/2026"}, "day or the month"),
        ({**fine, "time": "10:30"}, "cannot be read"),
        ({**fine, "completed": "partly"}, "yes or no"),
        ({**fine, "comment": "x" * 100_001}, "100,000 characters"),
        ({**fine, "user": "\ud800"}, "broken"),
        ({"messages": [{"role": "narrator", "content": "c"}]}, "names no role"),
        ({"messages": "Hi"}, "not a JSON list"),
        ({"role": "user", "content": "c"}, "no conversation id"),
    ):
        with pytest.raises(InputError, match=f"line 2.*{cause}"):
            agent.runs.import_file(write(lines(fine, row)))
    with (huge := write("")).open("ab") as file:
        file.truncate(200_000_001)
    with pytest.raises(InputError, match="limit of 200 MB"):
        agent.runs.import_file(huge)
    assert agent.runs.list() == []


def test_importing_again_adds_only_what_is_new_and_undoes_nothing(make_agent, write):
    agent, path = make_agent(), write(SHAPES["flat.csv"], "a.csv")
    first = agent.runs.import_file(path)
    last, opening = agent.runs.list()
    assert (first.added, first.feedback, last.session, last.status) == (2, 1, opening.session, "completed")
    agent.feedback(last.id, rating=1)
    again = agent.runs.import_file(path)
    assert (again.added, again.duplicates, again.feedback, agent.runs.feedback_on(last.id)[-1].rating) == (0, 2, 0, 1)
    grown = agent.runs.import_file(write(SHAPES["flat.csv"] + "7,Thanks,Welcome,\n", "a.csv"))
    assert (grown.added, agent.runs.list()[0].session) == (1, last.session)
    other = write(SHAPES["flat.csv"].replace("Where", "What"), "a.csv")
    assert [agent.runs.import_file(other).added for _ in range(2)] == [2, 0]
    assert agent.runs.list()[0].session != last.session


def test_an_interrupted_import_is_finished_by_the_next(make_agent, write, monkeypatch):
    def interrupt(*arguments, **said):
        raise KeyboardInterrupt

    agent, path = make_agent(), write(SHAPES["openai.jsonl"])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FeedbackRecorder, "take", interrupt)
        agent.runs.import_file(path)
    again = agent.runs.import_file(path)
    assert (again.added, again.feedback) == (0, 1)


def test_feedback_is_the_named_users_unless_reviewed_and_goes_with_them(make_agent, write):
    agent = make_agent()
    row = {"user": "ann", "input": "Zanzibar?", "output": "No", "correction": "Say zanzibar", "expected": "Zanzibar"}
    path = write(lines(row | {"comment": "zanzibar!"}, {"user": "ann", "messages": chat("zanzibar", "b", "c", "d")}))
    assert any("for this user" in note for note in agent.runs.import_file(path).notes)
    assert (agent.memory.list(), [case.is_trusted for case in agent.cases.list()]) == ([], [False])
    assert agent.runs.import_file(path, reviewed=True).feedback == 1
    assert (agent.memory.list(), [case.is_trusted for case in agent.cases.list()]) == ([], [True])
    assert [fact.source for fact in agent.memory.list(user="ann")] == ["operator"] * 2
    assert agent.erasure.erase("ann").runs == 3
    assert not any(b"zanzibar" in file.read_bytes().lower() for file in (agent.folder / ".asi").iterdir())


def test_imported_runs_are_no_versions_record(make_agent, write):
    agent = make_agent(live.OLD, script=live.say, cases=desk.cases(5))
    live.rate(agent, 1)
    desk.adopt(agent, backstory=live.NEW)
    live.rate(agent, 1)
    before = agent.trends.by_version(2), agent.trials.latest_watch()
    agent.runs.import_file(write(lines(*({"input": "Hi", "output": "No", "user": n, "rating": 0} for n in range(20)))))
    *served, imported = agent.trends.by_version(2)
    assert ((served, agent.trials.latest_watch()), imported.name, imported.rating) == (before, "imported", 0)
    assert wait_for(agent.cycles.run_if_due()) is None
    with pytest.raises(InputError, match="nothing to resume"):
        flows.resume(agent, agent.runs.list()[0])


def test_no_live_run_sees_an_imported_conversation(office, write):
    agent, model = office([call("reflect"), "Done"], None, ["reflect"])
    agent.runs.import_file(write(SHAPES["flat.csv"] + ",Zanzibar?,No,down\n", "a.csv"))
    assert "nothing to mend" in flows.results(agent.run("Look back"))[0]
    agent = flows.reopen(agent, lambda request: str(len(request.messages)))
    assert agent.run("More", session="7").output == str(len(model.requests[0].messages))


def test_retention_counts_from_a_conversations_own_time(make_agent, write):
    agent = make_agent(retention_days=30)
    times = [(now() - timedelta(days=days)).isoformat() for days in (40, 20, 1)]
    done = agent.runs.import_file(write(lines(*({"input": "a", "output": "b", "time": time} for time in times))))
    assert (done.added, done.expired, "retention_days" in done.notes[0]) == (2, 1, True)
    assert flows.reopen(agent, (), ("days = 30", "days = 10")).upkeep.tidy().runs_deleted == 1


def test_the_command(make_agent, tmp_path):
    asi = Cli(make_agent().folder)
    (tmp_path / "old.csv").write_text("q;answer;rating\nCafé?;Oui;2\n", encoding="cp1252")
    options = "--encoding", "cp1252", "--column", "input=q", "--scale", "1-5"
    assert "Added 1 run from 1 conversation" in asi("runs", "import", tmp_path / "old.csv", *options)[0]
    assert {"imported", "Café?"} <= set(asi("runs")[0].split())
