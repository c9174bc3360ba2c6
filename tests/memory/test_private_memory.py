"""Whose prompts a correction, a right answer or a fact reaches."""

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.contracts.stored.memory import Entry
from agent_self_improvement.memory.revisions import revising
from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import desk
from tests.helpers.cli import Cli
from tests.helpers.errors import raises_code

STORY = "I am Ann Lee of 4 Elm Road, and I have diabetes. Can I get a refund?"
CORRECTION = "Mention the 30-day policy."
ANN, BOB = {"user": "ann"}, {"user": "bob"}
PAIRS = pytest.mark.parametrize(
    ("one", "other"),
    [(ANN, BOB), ({"session": "1"}, {"session": "2"}), ({"session": "1"}, BOB), ({"session": "1"}, {})],
    ids=str,
)


@pytest.fixture
def model():
    def reply(request):
        last = request.messages[-1]
        if last.role == "user" and last.text.startswith("Remember"):
            return call("memory_write", key="door code", value=last.text.split()[-1], reason="They said so.")
        return desk.answer(request)

    return ScriptedModel(reply)


@pytest.fixture
def prompt(model):
    def of(agent, text, **who):
        model.requests.clear()
        agent.run(text, **who)
        return desk.texts(model.requests)

    return of


@PAIRS
def test_a_correction_holds_for_the_runs_owner_alone(make_agent, prompt, one, other):
    agent = make_agent()
    receipt = agent.feedback(agent.run(STORY, **one).id, correction=CORRECTION)
    assert "`share=True`" in receipt.notes[0]
    theirs = prompt(agent, "Can I get a refund?", **other)
    assert ("diabetes" in theirs, CORRECTION in theirs) == (False, False)
    assert CORRECTION in prompt(agent, "Can I get a refund?", **one)


@PAIRS
def test_a_shared_correction_brings_none_of_the_users_words(make_agent, prompt, one, other):
    agent = make_agent()
    agent.feedback(agent.run(STORY, **one).id, correction=CORRECTION, share=True)
    theirs = prompt(agent, "Can I get a refund?", **other)
    assert CORRECTION in theirs
    assert not any(word in theirs for word in ("Ann", "Elm", "diabetes"))
    assert CORRECTION not in prompt(agent, "Where is my parcel?", user="cy")


def test_only_the_operators_correction_or_answer_can_be_shared(make_agent, connect):
    agent = make_agent()
    run, client = agent.run(STORY, **ANN), connect(agent)
    with raises_code("private_feedback"):
        agent.feedback(run.id, correction=CORRECTION, share=True, **ANN)
    with raises_code("nothing_to_share"):
        agent.feedback(run.id, rating=1, share=True)
    path, body = f"/api/runs/{run.id}/feedback", {"correction": CORRECTION, "share": True}
    shop = {"Authorization": f"Bearer {agent.tokens.create('shop')}"}
    assert (client.post(path, json=body, headers=shop).status_code, agent.memory.list()) == (403, [])
    client.post(path, json=body).raise_for_status()
    assert [fact.value for fact in agent.memory.list()] == [CORRECTION]


@pytest.mark.parametrize("undo", ["remove", "edit"])
def test_a_right_answer_stays_with_its_user_and_goes_with_its_case(make_agent, prompt, undo):
    agent, question, answer = make_agent(), "What is my balance?", "your balance is 8,412 pounds"
    run = agent.run(question, **ANN)
    agent.feedback(run.id, expected=answer)
    assert [answer in prompt(agent, question, **who) for who in (ANN, BOB, {})] == [True, False, False]

    (case,) = agent.cases.list()
    agent.cases.remove(case.id) if undo == "remove" else agent.cases.edit(case.id, expected="Look it up.")
    assert answer not in prompt(agent, question, **ANN)

    agent.feedback(run.id, expected=answer)
    assert answer in prompt(agent, question, **ANN)
    assert [case.expected for case in agent.cases.list()] == [answer]


def test_a_forgotten_correction_holds_again_when_it_is_given_again(make_agent, prompt):
    agent = make_agent()
    run = agent.run(STORY, **ANN)
    agent.feedback(run.id, correction=CORRECTION)
    assert "counts once" in agent.feedback(run.id, correction=CORRECTION).notes[0]
    agent.memory.forget(agent.memory.list(**ANN)[0].id)
    agent.feedback(run.id, correction=CORRECTION)
    assert CORRECTION in prompt(agent, "A refund, please", **ANN)
    assert len(agent.runs.feedback_on(run.id)) == 1


def test_a_correction_is_read_by_the_next_improve(make_agent):
    writer = ScriptedModel(lambda request: desk.editing())
    agent = make_agent(
        cases=desk.cases(40), proposers=["reflection"], proposer_model="test:writer", clients={"test:writer": writer}
    )
    agent.feedback(agent.run(STORY, **ANN).id, correction=CORRECTION)
    agent.improve()
    assert CORRECTION in desk.texts(writer.requests)


@pytest.mark.parametrize("share", [False, True])
@pytest.mark.parametrize(
    ("turns", "is_recalled"),
    [
        (["How much is the red kettle?"], False),
        (["What does the red teapot cost?"], False),
        (["Do you sell a red kettle?", "And how much is that?"], False),
        (["How much is the blue teapot?"], True),
        (["Do you sell a blue teapot?", "How much?"], True),
    ],
)
def test_a_correction_of_a_follow_up_stays_with_its_subject(make_agent, prompt, share, turns, is_recalled):
    agent = make_agent()
    agent.run("Do you sell a blue teapot?", session="1", **ANN)
    run = agent.run("And how much is that?", session="1", **ANN)
    agent.feedback(run.id, correction="It costs 12 pounds", share=share)
    prompts = [prompt(agent, turn, session="2", **(BOB if share else ANN)) for turn in turns]
    assert ("12 pounds" in prompts[-1]) == is_recalled


@pytest.mark.parametrize(
    ("first", "follow_up", "other"),
    [
        ("Do you sell a blue teapot?", "And the delivery charge?", "What is the delivery charge for a red kettle?"),
        ("Vendez-vous une théière bleue ?", "Ça coûte combien ?", "La bouilloire rouge, ça coûte combien ?"),
        ("你们卖蓝色茶壶吗", "那个多少钱", "红色水杯多少钱"),
    ],
)
def test_so_does_one_in_other_words(make_agent, prompt, first, follow_up, other):
    agent = make_agent()
    agent.run(first, session="1", **ANN)
    agent.feedback(agent.run(follow_up, session="1", **ANN).id, correction="It costs 12 pounds")
    assert "12 pounds" not in prompt(agent, other, session="2", **ANN)
    agent.run(first, session="3", **ANN)
    assert "12 pounds" in prompt(agent, follow_up, session="3", **ANN)


@pytest.mark.parametrize("one", [{"session": "1"}, {}], ids=str)
def test_what_the_agent_remembers_with_no_user_reaches_nobody_else(make_agent, prompt, one):
    agent = make_agent(tools=["memory_write"])
    agent.run("Remember my door code 7731", **one)
    for other in ({"session": "2"}, BOB, {"session": "1", **BOB}):
        assert "7731" not in prompt(agent, "What is my door code?", **other)
    assert [fact.value for fact in agent.memory.list(**one)] == ["7731"]
    assert '"door code": "7731"' in prompt(agent, "What is my door code?", **one)


@pytest.mark.parametrize("role", ["application", "operator"])
def test_a_session_belongs_to_its_token(make_agent, connect, model, role):
    agent = make_agent(tools=["memory_write"])
    client = connect(agent)
    first, second = ({"Authorization": f"Bearer {agent.tokens.create(name, role)}"} for name in "ab")

    def knows(token, **body):
        model.requests.clear()
        client.post("/api/runs", json={"input": "My door code?", **body}, headers=token).raise_for_status()
        return "7731" in desk.texts(model.requests)

    run = client.post("/api/runs", json={"input": "Remember my code 7731", "session": "1"}, headers=first).json()
    client.post("/api/runs", json={"input": "Remember my code 7731"}, headers=first).raise_for_status()
    assert [knows(first, session="1"), knows(second, session="1"), knows(first), knows(first, **BOB)] == [
        True,
        False,
        False,
        False,
    ]
    assert agent.memory.list() == []
    if role == "application":
        named = client.post("/api/runs", json={"input": "Hello", "user": run["user"]}, headers=second)
        judged = client.post(f"/api/runs/{run['id']}/feedback", json={"correction": "Say no"}, headers=second)
        assert (named.status_code, judged.status_code) == (403, 403)


@pytest.mark.slow
def test_what_an_earlier_release_shared_goes_back_to_its_owner(make_agent, model, prompt):
    agent = make_agent()
    anns, sessions = agent.run(STORY, **ANN), agent.run("My door code is 7731", session="1")
    agent.feedback(sessions.id, expected="Noted")
    stored = [
        Entry(
            kind="correction",
            key=STORY,
            value=CORRECTION,
            source="operator",
            reason="-",
            run_id=anns.id,
            heard_from="ann",
        ),
        Entry(key="door code", value="7731", source="agent", reason="-", run_id=sessions.id),
        Entry(key="refund hours", value="Until five", source="operator", reason="-"),
    ]
    with agent._runtime.store.write() as uow, revising(uow, "operator", "written") as revision:
        for entry in stored:
            revision.add(entry, None)
        (case,) = uow.cases.in_split("learn") + uow.cases.in_split("heldout")
        uow.cases.replace(case.model_copy(update={"label": case.label.model_copy(update={"is_anonymous": False})}))
        uow.state.update(content_format=0)
    question = "Refund, or door code?"
    assert all(word in prompt(agent, question, **BOB) for word in ("diabetes", "7731"))

    agent = Agent.open(agent.folder, clients={"test:agent": model})
    bobs = prompt(agent, question, **BOB)
    assert [word in bobs for word in ("diabetes", CORRECTION, "7731", "Until five")] == [False, False, False, True]
    assert CORRECTION in prompt(agent, question, **ANN)
    assert [fact.value for fact in agent.memory.search("door", session="1")] == ["7731"]
    assert agent.cases.list()[0].is_an_end_users


def test_a_fact_that_replaces_another_says_so_and_can_be_undone(make_agent, connect):
    agent = make_agent()
    client = connect(agent)
    agent.memory.add("opening hours", "9 to 5")
    note = client.post("/api/memory", json={"key": "Opening Hours", "value": "10 to 4"}).json()["note"]
    assert '"opening hours": "9 to 5"' in note
    agent.memory.revert(int(note.split("asi memory revert ")[1].strip("`.")))

    agent.assistant("ann").memory_write("opening_hours", "Never", "Guessed.", shared=True)
    note = client.post(f"/api/memory/{agent.memory.held()[0].id}/approve").json()["note"]
    assert '"9 to 5"' in note
    agent.memory.revert(int(note.split("asi memory revert ")[1].strip("`.")))
    assert [fact.value for fact in agent.memory.list()] == ["9 to 5"]


def test_the_commands_share_and_say_what_they_replace(make_agent):
    agent = make_agent()
    asi = Cli(agent.folder)
    asi("feedback", agent.run(STORY, **ANN).id, "--correction", CORRECTION, "--share")
    agent.memory.add("opening hours", "9 to 5")
    said = " ".join(asi("memory", "add", "Opening Hours", "10 to 4")[0].split())
    assert '"9 to 5"' in said and "asi memory revert 3" in said
    assert [fact.value for fact in agent.memory.list()] == [CORRECTION, "10 to 4"]


@pytest.mark.parametrize(("added", "asking"), [("dave ", "dave"), ("dave", " dave"), ("dave\u00a0", "dave")])
def test_space_round_a_name_makes_no_other_user(make_agent, prompt, added, asking):
    agent = make_agent()
    assert agent.memory.add("language", "Welsh", user=added).fact.user == "dave"
    assert "Welsh" in prompt(agent, "Hello", user=asking)


@pytest.mark.parametrize(
    ("query", "keys"),
    [
        ("부산", ["office"]),
        ("मौसम", []),
        ("मूंगफली", ["allergy"]),
        ("北京", ["store"]),
        ("天气", []),
        ("ส่งฟรี", ["delivery"]),
    ],
)
def test_memory_is_searched_in_any_script(make_agent, query, keys):
    agent = make_agent()
    facts = {
        "office": "본사는 부산에서 운영됩니다",
        "allergy": "ग्राहक को मूंगफली से एलर्जी है",
        "store": "今天北京的商店开门",
        "delivery": "ร้านนี้ส่งฟรีทุกวัน",
    }
    for key, value in facts.items():
        agent.memory.add(key, value)
    assert [fact.key for fact in agent.memory.search(query)] == keys
