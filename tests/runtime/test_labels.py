import json
import random
import re
from functools import partial
from types import SimpleNamespace

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.context.classifier import LabelClassifier
from agent_self_improvement.testing import ScriptedModel, samples
from tests.helpers import desk, flows
from tests.helpers.word_vectors import embed

EMBEDDER = SimpleNamespace(embed=lambda texts, keep=False: embed(texts))
LABELS = tuple(f"kind_{letter}" for letter in "abcdefghijklmn")
BILLING = "Please look at ticket 999 about billing today"
RETURNS = BILLING.replace("billing", "returns")
JOB = "Please look at my application, as I know a lot about shipping"
TOPICS = ("billing", "shipping", "returns", "sales")
"""The word vectors cannot tell "account" from "shipping"."""


@pytest.fixture
def router(make_agent, built_once, word_vectors):
    def improve(backstory=desk.UNTAUGHT, **settings):
        settings = {"shortcuts": True, "proposers": ["examples", "labels"], **settings}
        settings = {name: value for name, value in settings.items() if value is not None}
        return make_agent(backstory, cases=desk.cases(100, TOPICS), embeddings=True, **settings).improve()

    return partial(built_once, improve)


@pytest.mark.slow
def test_a_sure_classifier_answers_with_no_model_call_and_the_run_says_so(router):
    agent, outcome = router()
    assert (outcome.verdict, "answers by itself" in outcome.proposal.rationale) == ("approved", True)
    heard = []
    run = agent.run(BILLING, on_text=heard.append)
    assert (run.output, run.took_shortcut, run.usage.calls) == ("billing_team", True, 0)
    assert [delta.text for delta in heard] == ["billing_team"]
    assert agent.runs.get(run.id).took_shortcut


@pytest.mark.slow
def test_the_model_is_asked_about_whatever_the_classifier_cannot_know(router):
    agent, _ = router()
    agent.run("Hello", session="s")
    runs = [agent.run("Wie spät ist es"), agent.run(BILLING, session="s"), agent.run(BILLING, variables={"vip": True})]
    assert all(run.usage.calls and not run.took_shortcut for run in runs)


@pytest.mark.slow
def test_a_correction_or_a_right_answer_overrules_the_classifier_on_the_next_run(router):
    agent, _ = router()
    agent.feedback(agent.run(BILLING).id, expected="fraud_team")
    agent = flows.reopen(agent, lambda request: request.messages[-2].text)
    assert agent.run(BILLING).output == "fraud_team"


@pytest.mark.slow
def test_the_operator_can_turn_shortcuts_off_again(router):
    agent, _ = router()
    run = flows.reopen(agent, ["BILLING_TEAM."], ("shortcuts = true", "shortcuts = false")).run(BILLING)
    assert (run.output, run.took_shortcut) == ("billing_team", False)


@pytest.mark.slow
def test_by_default_the_model_answers_and_the_saving_is_only_offered(router):
    agent, outcome = router(shortcuts=None)
    assert outcome.verdict == "approved" and "by itself" not in " ".join(outcome.reasons)
    assert agent.run(BILLING).usage.calls == 1
    (offer,) = (note for note in outcome.notes if "`shortcuts = true`" in note)
    saving, sure, polled, right = map(int, re.findall(r"\d+", offer))
    assert (
        polled == len(agent.cases.list("learn")) and right == sure > polled / 2 and saving == round(100 * sure / polled)
    )


@pytest.mark.slow
def test_a_capable_model_goes_on_answering_until_the_operator_takes_the_offer(make_agent, word_vectors):
    def mostly_right(request):
        return "other" if int(re.search(r"\d+", request.messages[-1].text)[0]) % 7 == 0 else desk.answer(request)

    agent = make_agent(
        desk.ALL_KNOWING, cases=desk.cases(200, TOPICS), script=mostly_right, embeddings=True, proposers=["labels"]
    )
    assert "`shortcuts = true`" in " ".join(agent.improve().notes)
    assert agent.run(BILLING).usage.calls == 1
    agent = flows.reopen(agent, mostly_right, ("scorer =", "shortcuts = true\nscorer ="))
    assert agent.improve().verdict == "approved" and agent.run(BILLING).took_shortcut


@pytest.mark.slow
@pytest.mark.parametrize("shortcuts", [None, True])
def test_an_input_that_only_shares_a_word_with_the_cases_gets_the_models_answer(router, shortcuts):
    agent, _ = router(backstory=f"{desk.UNTAUGHT}Otherwise reply other.", shortcuts=shortcuts, proposers=["labels"])
    run = flows.reopen(agent, ["other"]).run(JOB)
    assert (run.output, run.usage.calls) == ("other", 1)


@pytest.mark.slow
@pytest.mark.parametrize("shortcuts", [None, True])
def test_an_edit_is_tested_on_the_model_and_then_obeyed(router, shortcuts):
    def obeys(request):
        is_moved = "aftersales" in request.messages[0].text and "returns" in request.messages[-1].text
        return "aftersales" if is_moved else desk.answer(request)

    agent = flows.reopen(router(shortcuts=shortcuts, proposers=["labels"])[0], obeys)
    outcome = agent.propose(backstory=f"{desk.UNTAUGHT}The returns team has closed. Send those to aftersales.")
    assert outcome.usage.calls > 0 and outcome.proposal.verdict.experiment.learn.gain < 0
    desk.approve(agent, outcome)
    assert agent.run(RETURNS).output == "aftersales"


@pytest.mark.slow
def test_a_shortcut_stops_on_another_model_and_returns_with_the_one_it_was_proven_with(router):
    agent, _ = router()
    settings = agent.folder / "asi.toml"
    before = settings.read_text()
    settings.write_text(before.replace("test:agent", "test:other"))
    moved = Agent.open(agent.folder, clients={"test:other": ScriptedModel(lambda request: "fraud_team")})
    assert moved.run(BILLING).output == "fraud_team"
    settings.write_text(before)
    assert flows.reopen(agent).run(BILLING).took_shortcut


@pytest.mark.slow
def test_a_version_from_before_proofs_were_recorded_takes_no_shortcut(router, tmp_path):
    agent, _ = router()
    agent.exports.version(tmp_path / "old")
    manifest = json.loads((tmp_path / "old" / "version.json").read_text())
    for field in ("proven_with", "shortlist"):
        manifest["parts"]["examples"].pop(field, None)
    manifest["parts"]["examples"]["shortcut"] = 0.5
    (tmp_path / "old" / "version.json").write_text(json.dumps(manifest))
    old = Agent.load(tmp_path / "old", clients={"test:agent": ScriptedModel(["Billing team"])})
    run = old.run(BILLING)
    assert (run.output, run.took_shortcut) == ("billing_team", False)


@pytest.mark.slow
def test_the_prompt_keeps_every_label_and_opens_the_same_for_every_input(make_agent, model, word_vectors):
    prompt = f"Choose from: {', '.join(LABELS)}."
    cases = [
        {"input": f"ticket {n} is about {label[-1] * 3}", "expected": label} for n, label in enumerate(LABELS * 10)
    ]
    copier = ScriptedModel(lambda request: request.messages[-2].text)
    agent = make_agent(prompt, cases=cases, clients={"test:agent": copier}, embeddings=True, proposers=["labels"])
    assert agent.improve().verdict == "approved"
    assert [agent.run(f"this is about {letter * 3}").output for letter in "ak"] == ["kind_a", "kind_k"]
    one, other = (request.messages[0].text for request in copier.requests[-2:])
    assert one == other and one.startswith(prompt)


def test_few_inputs_of_a_kind_that_no_case_has_seem_familiar():
    draw = random.Random(0)
    common, topics = [f"w{n}" for n in range(12)], [[f"t{n}x{m}" for m in range(4)] for n in range(30)]

    def text(topic):
        return " ".join([*draw.sample(common, 3), *draw.sample(topics[topic], 3), draw.choice(draw.choice(topics))])

    classifier = LabelClassifier([samples.case(text(n % 20), f"label{n % 20}") for n in range(300)], EMBEDDER)
    known, unknown = (
        [classifier.guess(text(draw.choice(kinds)), 1).is_familiar for _ in range(200)]
        for kinds in (range(20), range(20, 30))
    )
    assert sum(known) > 160 and sum(unknown) < 20


@pytest.mark.slow
def test_a_confidence_threshold_holds_back_a_shortcut_and_its_text_still_comes_once(router):
    agent, _ = router(confidence={"threshold": 0.5})
    heard = []
    assert agent.run(BILLING, on_text=heard.append).took_shortcut and len(heard) == 1
    assert not flows.reopen(agent, desk.answer, ("threshold = 0.5", "threshold = 1.0")).run(BILLING).took_shortcut


@pytest.mark.parametrize(
    "answer",
    [lambda n: f"Order {n} has shipped", lambda n: str(n % 15), lambda n: {"team": n % 2}],
    ids=["free text", "sums", "records"],
)
def test_only_a_closed_set_of_labels_gets_a_classifier(make_agent, word_vectors, answer):
    cases = [{"input": f"Where is order {number}", "expected": answer(number)} for number in range(100)]
    outcome = make_agent(cases=cases, embeddings=True, proposers=["labels"]).improve()
    assert outcome.verdict == "none" and "classifier" not in " ".join(outcome.reasons)


def test_an_agent_with_tools_gets_none(make_agent, word_vectors):
    agent = make_agent(cases=desk.cases(100), embeddings=True, proposers=["labels"], tools=["whoami"])
    assert agent.improve().verdict == "none"


def noisy_cases(count, noise, seed=0):
    draw = random.Random(seed)
    for number in range(count):
        topic = draw.choice(desk.TOPICS)
        label = draw.choice(desk.TOPICS) if draw.random() < noise else topic
        yield samples.case(f"ticket {seed}x{number} about {topic} {draw.choice(LABELS)}", label)


def test_a_case_under_test_gets_just_what_a_classifier_that_never_saw_it_would_say():
    pool = list(noisy_cases(60, 0.4))
    whole = LabelClassifier(pool, EMBEDDER)
    for case in pool[:15]:
        guess = whole.guess(case.input, 3, case.group)
        shown = whole.nearest(case.input, guess.shortlist, 3, case.group)
        blind = LabelClassifier([each for each in pool if each != case], EMBEDDER).guess(case.input, 3)
        assert guess.shortlist == blind.shortlist and case not in shown


@pytest.mark.parametrize("noise", [0, 0.4, 1])
def test_its_confidence_is_about_how_often_it_is_right(noise):
    classifier = LabelClassifier(list(noisy_cases(400, noise)), EMBEDDER)
    guesses = [(classifier.guess(case.input, 1), case.expected) for case in noisy_cases(400, noise, seed=1)]
    right = sum(guess.shortlist[0] == expected for guess, expected in guesses)
    assert abs(sum(guess.confidence for guess, _ in guesses) - right) < 0.08 * len(guesses)
