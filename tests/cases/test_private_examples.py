"""What a case may bring into another user's prompt."""

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.contracts.artifacts import ReplyFormat
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.ids import CaseId
from agent_self_improvement.prompts.hints import format_hint
from agent_self_improvement.testing import ScriptedModel
from agent_self_improvement.versions.examples import for_everyone
from tests.helpers import desk


def ticket(number):
    topic = desk.TOPICS[number % len(desk.TOPICS)]
    text = (
        f"My name is Odile Marchetti, odile{number}@example.com, +44 20 7946 0{number:03}, card 4111 1111 1111 1111, "
        f"token: 9f8e7d6c5b4a{number}. Order 77001234{number:03} of 2026-03-01 for £8,412 is about {topic}"
    )
    return {"input": text, "expected": f"{topic}_team"}


DETAILS = ("Odile", "Marchetti", "@example.com", "7946", "4111", "9f8e7d6c5b4a")


def prompt_for(agent, model, text="Tell me a joke about billing"):
    model.requests.clear()
    agent.run(text, user="bob")
    return desk.texts(model.requests)


def label_traffic(agent, **who):
    for number, case in enumerate(desk.cases(80)):
        run = agent.run(f"{case['input']} zebra", **{name: f"{value}{number}" for name, value in who.items()})
        agent.feedback(run.id, expected=case["expected"])


@pytest.mark.slow
def test_an_imported_example_loses_its_personal_details_and_keeps_its_figures(make_agent, model, tmp_path):
    agent = make_agent(cases=[ticket(number) for number in range(80)])
    assert agent.improve().verdict == "approved"
    agent.exports.version(tmp_path / "out")
    for text in (prompt_for(agent, model), (tmp_path / "out/examples.jsonl").read_text()):
        assert [detail for detail in DETAILS if detail in text] == []
        assert all(figure in text for figure in ("Order 77001234", "2026-03-01", "8,412", "billing_team"))
    assert all("Odile" in case.input for case in agent.cases.list())


def as_an_example(**fields):
    (case,) = for_everyone([Case(id=CaseId.of(1), group="g", **fields)], with_end_users=False)
    return case


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("Where is it?\n\nKind regards,\nSeán O'Brien", "Where is it?\n\nKind regards,\n*"),
        ("Where is it? Thanks, Priya", "Where is it? Thanks, *"),
        ("Where is it? - Tom McAllister", "Where is it? - *"),
        ("Hi, I'm Łukasz. Mrs van Dyke and Dr. Okafor sent me", "Hi, I'm *. Mrs * and Dr. * sent me"),
        ("Ana de Souza (as77@example.com) was charged twice", "* (*) was charged twice"),
        ("Refund Wei Chen, card 4111 1111 1111 1111", "Refund *, card *"),
        ("Меня зовут Ольга Петрова, где заказ?", "Меня зовут *, где заказ?"),
        ("Send it to Flat 2, 221B Baker Street, London NW1 6XE today", "Send it to * today"),
        ("I moved to 1600 N. Oak Ave, Apt 4, San Jose, CA 95112.", "I moved to *."),
        ("deliver to 14 mill lane please", "deliver to * please"),
        ("An die Hauptstraße 5, 10115 Berlin", "An die *"),
        ("Livrez au 12 rue de la Paix, 75002 Paris", "Livrez au *"),
        ("Vivo en Calle Mayor 5", "Vivo en *"),
    ],
)
def test_an_example_loses_names_and_street_addresses(written, shown):
    assert as_an_example(input=written, expected="billing").input == shown.replace("*", "[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        *("Does Apple Pay work in New York?", "Play Abbey Road by The Beatles", "I waited 2 hours on the road"),
        *("I'm still waiting", "Is the 2 TB drive in stock?", "Hi Team, 1000234567 is late. Thanks"),
    ],
)
def test_an_ordinary_example_is_shown_whole(text):
    assert as_an_example(input=text, expected="billing").input == text


def test_an_example_that_was_clean_is_checked_again_once_it_is_edited():
    clean = as_an_example(input="Where is it?", expected="shipping")
    edited = clean.model_copy(update={"variables": {"phone": "+44 20 7946 0123"}})
    (shown,) = for_everyone([edited], with_end_users=False)
    assert (edited.stamp != clean.stamp, "7946" in str(shown.variables)) == (True, False)


def test_the_answer_loses_the_customers_name_and_address_and_keeps_the_shops():
    reply = "Dear Mina, we collect at 4 Elm Road. Or post it to 9 Dock Street."
    shown = as_an_example(input="Collect it at 4 Elm Road, Leeds", expected=reply)
    assert shown.expected == "Dear [redacted], we collect at [redacted]. Or post it to 9 Dock Street."
    fields = {"name": "Jo Park", "product": "Blue Kettle"}
    shown = as_an_example(input="Jo Park, jp@example.com: my Blue Kettle leaks", expected=fields)
    assert shown.expected == {"name": "[redacted]", "product": "Blue Kettle"}
    shown = as_an_example(input="Is it for 王芳 ?", expected="yes", variables={"customer_name": "王芳"})
    assert "王芳" not in shown.model_dump_json()
    assert as_an_example(input="I am German", expected="German").expected == "German"


def test_a_reply_format_tells_no_personal_detail():
    form = ReplyFormat(shape={"properties": {"to": {"enum": ["ann@example.com", "+44 20 7946 0958", "nobody"]}}})
    assert '"[redacted]" | "[redacted]" | "nobody"' in format_hint(form)


@pytest.mark.slow
def test_every_part_of_an_example_loses_them(make_agent, model):
    def case(number, plain):
        history = [
            {"role": "user", "content": f"I am at ann{number}@example.com"},
            {"role": "assistant", "content": "Hi"},
        ]
        return {
            "messages": [
                *history,
                {"role": "user", "content": plain["input"]},
                {"role": "assistant", "content": plain["expected"]},
            ]
        }

    agent = make_agent(cases=[case(*each) for each in enumerate(desk.cases(80))])
    assert agent.improve().verdict == "approved"
    prompt = prompt_for(agent, model)
    assert "I am at [redacted]" in prompt
    assert "@example.com" not in prompt


@pytest.mark.slow
@pytest.mark.parametrize("who", [{"user": "user"}, {"session": "session"}], ids=str)
def test_end_users_cases_are_no_examples_and_improve_says_so(make_agent, model, who):
    label_traffic(agent := make_agent(), **who)
    outcome = agent.improve()
    assert outcome.verdict == "none"
    assert any("share_cases = true" in reason for reason in outcome.reasons)
    assert "zebra" not in prompt_for(agent, model)


@pytest.mark.slow
def test_they_are_examples_for_as_long_as_the_operator_allows(make_agent, model, tmp_path):
    label_traffic(agent := make_agent(feedback={"share_cases": True}), user="user")
    assert agent.improve().verdict == "approved"
    assert "zebra" in prompt_for(agent, model)

    settings = agent.folder / "asi.toml"
    settings.write_text(settings.read_text().replace("share_cases = true", "share_cases = false"))
    agent = Agent.open(agent.folder, clients={"test:agent": model})
    assert "zebra" not in prompt_for(agent, model)
    agent.exports.version(tmp_path / "out")
    assert not any("zebra" in file.read_text() for file in (tmp_path / "out").rglob("*") if file.is_file())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("addition", "verdict"),
    [("", "approved"), (" Think of {name}.", "review"), (" Write to {name}@example.com.", "none")],
    ids=["general", "a name", "an address"],
)
def test_a_rule_does_not_carry_one_users_word_to_the_others(make_agent, model, addition, verdict):
    def write(request):
        name = "zed" + request.messages[-1].text.split("zed")[1][:2]
        rule = f"Teams: {' '.join(desk.TOPICS)}.{addition.format(name=name)}"
        return desk.editing(rule)

    agent = make_agent(
        proposers=["reflection"], proposer_model="test:writer", clients={"test:writer": ScriptedModel(write)}
    )
    for number, case in enumerate(desk.cases(80), 10):
        run = agent.run(f"{case['input']}, from zed{number}@example.com", user=f"user{number}")
        agent.feedback(run.id, expected=case["expected"])
    assert agent.improve().verdict == verdict
    assert "zed" not in prompt_for(agent, model)


@pytest.mark.slow
def test_runs_with_no_user_do_not_make_a_word_common(make_agent):
    writer = ScriptedModel(lambda request: desk.editing(f"Teams: {' '.join(desk.TOPICS)}. Think of Zanzibar."))
    clients = {"test:writer": writer}
    agent = make_agent(cases=desk.cases(60), proposers=["reflection"], proposer_model="test:writer", clients=clients)
    for number, case in enumerate(desk.cases(12, start=100)):
        run = agent.run(f"{case['input']}, in Zanzibar", session=f"visit{number}")
        agent.feedback(run.id, expected=case["expected"])
    assert desk.gate(agent.improve(), "prompt").code == "private_word"
