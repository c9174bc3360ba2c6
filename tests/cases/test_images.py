"""Images in runs and cases: each is stored once, tells inputs apart, and goes with the last record that holds it."""

import json
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_self_improvement import Agent, transfer
from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.errors import InputError, NotFound
from agent_self_improvement.contracts.ids import RunId
from agent_self_improvement.contracts.images import Image, interleaved, joined
from agent_self_improvement.contracts.llm import Message, ToolCall
from agent_self_improvement.contracts.overrides import RequestOverrides
from agent_self_improvement.contracts.records import digest, now
from agent_self_improvement.contracts.runs import Task
from agent_self_improvement.ops import retention
from agent_self_improvement.testing import ScriptedModel
from agent_self_improvement.versions.examples import for_everyone
from tests.helpers import desk
from tests.helpers.cli import Cli
from tests.helpers.pictures import data_url, picture

COLOURS = ("red", "green", "blue", "white", "black", "pink")
IMAGES = {colour: Image.from_bytes(picture(colour)) for colour in COLOURS}
ASKED = "Which colour?"


def seen_in(request):
    colours = {picture(colour): colour for colour in COLOURS}
    return " ".join(colours[image.data] for message in request.messages for image in message.images) or "none"


@pytest.fixture
def open_agent(tmp_path):
    def make(script=seen_in, **settings):
        clients = {"test:eyes": (model := ScriptedModel(script))}
        return Agent.create(tmp_path / "agent", "test:eyes", clients=clients, embeddings=False, **settings), model

    return make


def stored(agent):
    rows = (row for table, row in agent._runtime.store.dump() if table == "images")
    return sorted(next(colour for colour in COLOURS if IMAGES[colour].id == row["id"]) for row in rows)


def test_an_image_is_stored_once_and_goes_with_its_last_holder(open_agent, database, tmp_path, monkeypatch):
    monkeypatch.setenv("ASI_DATABASE_URL", database or "")
    agent, _ = open_agent(retention_days=1)
    (file := tmp_path / "red.png").write_bytes(picture("red"))
    agent.run(ASKED, images=[file, picture("green")], user="ann")
    agent.feedback(agent.run("", images=[picture("white")], user="ann").id, expected="white")
    agent.run(ASKED, images=[data_url("red")], user="bob")
    agent.feedback(agent.run(ASKED, images=[picture("blue")]).id, expected="blue")
    assert stored(agent) == ["blue", "green", "red", "white"]
    agent.erasure.erase("ann")
    assert stored(agent) == ["blue", "red"]
    if not database:
        assert picture("green") not in b"".join(it.read_bytes() for it in (agent.folder / ".asi").glob("store.db*"))
    monkeypatch.setattr(retention, "now", lambda: now() + timedelta(days=2))
    agent.upkeep.tidy()
    assert (stored(agent), agent.eval().score) == (["blue"], 1)
    agent.cases.remove(agent.cases.list()[0].id)
    with pytest.raises(NotFound):
        agent.runs.image(IMAGES["blue"].id)


def test_a_later_turn_and_a_queued_run_get_the_image_from_the_store(open_agent):
    agent, _ = open_agent()
    queued = agent.runs.enqueue(ASKED, images=[picture("red")], session="monday")
    assert wait_for(agent.runs.settle(queued.id)).output == "red"
    assert agent.run("And this?", images=[picture("blue")], session="monday").output == "red blue"


def test_each_step_of_a_workflow_gets_the_images_where_the_input_stands(open_agent):
    agent, model = open_agent()
    steps = [
        {"name": "read", "type": "model", "prompt": "Read:\n{{ input }}"},
        {"name": "check", "prompt": "Check it."},
    ]
    desk.adopt(agent, workflow=json.dumps({"steps": steps}))
    text, images = joined(["Before", IMAGES["red"], "After"])
    assert agent.run(text, images=images).output == "red"
    first = model.requests[-2].messages[-1]
    assert [*map(str, interleaved(first.text, first.images))] == ["Read:\nBefore", str(images[0]), "After"]


def test_a_function_refuses_an_image_that_it_could_not_see(write_code, tmp_path):
    write_code("mine.py", "def route(text):\n    return 'A guess'\n")
    agent = Agent.create(tmp_path / "agent", "ollama:unused", entry="mine:route", embeddings=False)
    assert agent.run(ASKED, images=[picture("red")]).failure == "InputError"
    assert agent.run(ASKED).output == "A guess"


def test_the_same_words_with_another_image_are_another_input(open_agent):
    agent, model = open_agent()
    added = agent.cases.add([{"input": ASKED, "attached_images": picture(it), "expected": it} for it in COLOURS])
    assert (added.groups, added.conflicts, added.heldout > 0, agent.eval().score) == (len(COLOURS), (), True, 1)
    assert for_everyone(agent.cases.list(), with_end_users=True) == []
    agent.feedback(agent.run("And this?", images=[picture("red")]).id, expected="crimson")
    for colour, is_recalled in (("red", True), ("blue", False)):
        agent.run("And this?", images=[picture(colour)])
        assert any(turn.text == "crimson" for turn in model.requests[-1].messages) == is_recalled


def test_a_correction_moves_only_its_own_image_out_of_the_held_out_split(open_agent):
    agent, _ = open_agent()
    agent.cases.add([{"input": ASKED, "attached_images": picture(it), "expected": it} for it in COLOURS])
    corrected, *others = agent.cases.list("heldout")
    agent.feedback(agent.run(ASKED, images=[picture(corrected.expected)]).id, correction="Look closer.")
    assert agent.cases.list("heldout") == others != []


def test_the_judge_sees_the_image(open_agent):
    def script(request):
        verdict = "pass" if seen_in(request) == "red" else "fail"
        return json.dumps({"reason": "", "verdict": verdict}) if request.output_schema else "Red"

    agent, _ = open_agent(script, scorer="judge")
    cases = [{"input": ASKED, "attached_images": picture(it), "rubric": "It is right."} for it in ("red", "blue")]
    assert agent.eval(cases).score == 0.5


def test_a_case_file_reaches_only_the_images_beside_it(open_agent, tmp_path):
    agent, _ = open_agent()
    (tmp_path / "cases/shots").mkdir(parents=True)
    for name in ("cases/shots/[1].PNG", "secret.png"):
        (tmp_path / name).write_bytes(picture("red"))
    (tmp_path / "cases/link.png").symlink_to(tmp_path / "secret.png")
    (tmp_path / "cases/text.png").write_text("No image")
    file = tmp_path / "cases/cases.csv"
    for name in ("../secret.png", tmp_path / "secret.png", "link.png", "gone.png", "text.png", "shots/*.PNG"):
        file.write_text(f"input,attached_images,expected\n{ASKED},{name},red\n")
        with pytest.raises(InputError, check=lambda error: error.code == "invalid_image"):
            agent.cases.add(file)
    with pytest.raises(InputError, check=lambda error: error.code == "invalid_image"):  # As rows come over HTTP.
        agent.cases.add([{"input": ASKED, "attached_images": str(tmp_path / "secret.png"), "expected": "red"}])
    file.write_text(f"input,Attached images,expected\n{ASKED},shots/[1].PNG,red\n")
    assert (agent.eval(file).score, stored(agent)) == (1, [])
    file.write_text(f"input,image,expected\n{ASKED},shots/[1].PNG,red\n")
    assert "attached_images" in agent.cases.add(file).notes[0]


def test_a_chat_logs_images_are_read(open_agent):
    agent, _ = open_agent()
    red, blue = ({"type": "image_url", "image_url": {"url": data_url(it)}} for it in ("red", "blue"))
    turns = [("user", [red]), ("assistant", "red"), ("user", [blue, {"text": ASKED}]), ("assistant", "red blue")]
    assert agent.eval([{"messages": [{"role": role, "content": content} for role, content in turns]}]).score == 1


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_exported_cases_read_back_the_same_and_lose_an_erased_users_images(open_agent, tmp_path, suffix):
    agent, _ = open_agent()
    shot = ToolCall(id="1", name="screenshot")
    since = Message(role="assistant", calls=(shot,)), Message(role="tool", images=(IMAGES["blue"],), answers=shot)
    history = Message(role="user", text="See", images=(IMAGES["green"],)), Message(role="assistant", text="I see")
    first = IMAGES["red"].model_copy(update={"line": 0, "detail": "low"})
    task = Task(input=ASKED, images=(first,), history=history, brief=RequestOverrides(since=since), user="ann")
    agent.feedback(wait_for(agent.runs.perform(task, RunId.random())).id, expected="mixed")
    agent.cases.add([{"input": "Mine", "attached_images": [picture("red"), "https://example.com/a"], "expected": "a"}])
    agent.cases.export(file := tmp_path / f"out.{suffix}", with_users=True)
    assert agent.cases.add(file).duplicates == 2
    agent.erasure.erase("ann")
    assert [it.read_bytes() for it in Path(f"{file}.images").iterdir()] == [picture("red")]
    assert agent.cases.add(file).duplicates == 1


def test_an_export_of_the_store_has_the_images_until_they_are_erased(open_agent, tmp_path):
    agent, _ = open_agent()
    agent.run(ASKED, images=[picture("red")], user="ann")
    agent.run(ASKED, images=[picture("blue")], user="bob")
    agent.exports.store(file := tmp_path / "all.jsonl")
    agent.erasure.erase("ann")
    transfer.restore(file, tmp_path / "copy")
    copy = Agent.open(tmp_path / "copy", clients={"test:eyes": ScriptedModel([])})
    assert (stored(copy), copy.runs.image(IMAGES["blue"].id)) == (["blue"], picture("blue"))


@pytest.mark.slow
def test_the_command_line_sends_an_image_and_saves_it_again(tmp_path, serve):
    upstream = serve(ScriptedModel(["Red"]))
    agent = Agent.create(tmp_path, "openai-compatible:eyes", base_url=upstream.url, embeddings=False)
    (tmp_path / "in.png").write_bytes(picture("red"))
    asi = Cli(agent.folder)
    (shown,) = asi.json("run", ASKED, "--image", "in.png")["images"]
    assert data_url("red") in json.dumps(upstream.bodies)
    assert (tmp_path / asi.json("image", shown["id"][:16])["file"]).read_bytes() == picture("red")


def test_a_message_without_images_keeps_the_hash_that_the_release_gave_it():
    released = {"role": "user", "text": "Hi", "calls": [], "answers": None, "opaque": None}
    assert digest(Message(role="user", text="Hi")) == digest(released)


@given(st.lists(st.text("ab\n", min_size=1).filter(str.strip) | st.sampled_from([*IMAGES.values()]), max_size=6))
def test_texts_and_images_keep_their_order(parts):
    def spelled(parts):
        return "\n".join(map(str, parts))

    assert spelled(interleaved(*joined(parts))) == spelled(parts)
