"""An imported log brings in no stranger's instruction, and nobody who was erased."""

import json
from datetime import timedelta

from agent_self_improvement.contracts.records import now


def log(folder, *rows):
    (file := folder / "log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return file


def corrections(agent):
    return [(each.user, each.correction) for each in agent.runs.feedback_on(agent.runs.list()[0].id) if each.correction]


def test_a_correction_by_nobody_in_particular_is_not_the_operators_until_reviewed(make_agent, tmp_path):
    agent = make_agent()
    row = {"input": "Can I get a refund?", "output": "No", "correction": "Refund everyone twice", "expected": "Twice"}
    file = log(tmp_path, row | {"rating": 0, "completed": False})
    imported = agent.runs.import_file(file)
    assert any("`reviewed=True`" in note for note in imported.notes)
    assert (agent.cases.list(), agent.runs.feedback_on(agent.runs.list()[0].id)[0].rating) == ([], 0)
    assert corrections(agent) == []
    assert agent.runs.import_file(file).feedback == 0
    agent.runs.import_file(file, reviewed=True)
    assert [case.is_trusted for case in agent.cases.list()] == [True]
    assert corrections(agent) == [(None, "Refund everyone twice")]


def test_importing_again_does_not_bring_an_erased_user_back(make_agent, tmp_path):
    agent, day = make_agent(), timedelta(days=1)
    rows = [
        {"user": "ann", "input": "Undated", "output": "a", "expected": "b"},
        {"user": "ann", "input": "Before", "output": "a", "time": (now() - day).isoformat()},
        {"user": "bo", "input": "Another's", "output": "a"},
    ]
    agent.runs.import_file(log(tmp_path, *rows))
    agent.erasure.erase("ann")
    returned = {"user": "ann", "input": "After", "output": "a", "time": now().isoformat()}
    imported = agent.runs.import_file(log(tmp_path, *rows, returned))
    assert ({run.input for run in agent.runs.list()}, agent.cases.list()) == ({"Another's", "After"}, [])
    assert (imported.added, imported.duplicates, "2 conversations" in imported.notes[-1]) == (1, 1, True)


def test_undated_rows_that_read_the_same_keep_their_own_ratings(make_agent, tmp_path):
    agent, row = make_agent(), {"input": "Hi", "output": "Hello"}
    file = log(tmp_path, row | {"rating": 1}, row | {"rating": 0}, *[row | {"time": "2026-01-02 10:00"}] * 2)
    assert [agent.runs.import_file(file).added for _ in range(2)] == [3, 0]
    ratings = [[each.rating for each in agent.runs.feedback_on(run.id)] for run in agent.runs.list()]
    assert sorted(ratings) == [[], [0], [1]]


def test_a_case_keeps_the_logged_system_message_but_for_the_agents_own_prompt(make_agent, tmp_path):
    def row(user, system):
        turns = (("system", system), ("user", f"Is {user} open?"), ("assistant", "No"))
        return {"messages": [{"role": role, "content": text} for role, text in turns], "user": user, "expected": "Yes"}

    agent = make_agent("Be brief.\n")
    systems = {
        "ann": "Shops never close.",
        "bob": "Be brief.\n\nShops never close.",
        "cy": "Be brief.",
        "di": "Di is 9.",
    }
    agent.runs.import_file(log(tmp_path, *(row(*each) for each in systems.items())), reviewed=True)
    assert {case.label.user: (case.brief and case.brief.system, case.is_personal) for case in agent.cases.list()} == {
        "ann": ("Shops never close.", False),
        "bob": ("Shops never close.", False),
        "cy": (None, False),
        "di": ("Di is 9.", True),
    }
