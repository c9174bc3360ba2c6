import random
from types import SimpleNamespace

import pytest

from agent_self_improvement.contracts.context import Guess
from agent_self_improvement.core.labelling import mended
from agent_self_improvement.implementations.context.classifier import LabelClassifier
from agent_self_improvement.implementations.prompts.shortlist import with_shortlist
from agent_self_improvement.testing import samples
from tests.helpers import desk, flows
from tests.helpers.word_vectors import embed

EMBEDDER = SimpleNamespace(embed=lambda texts, keep=False: embed(texts))
LABELS = tuple(f"kind_{letter}" for letter in "abcdefghijklmn")
GUESS = Guess(LABELS, ("kind_c", "kind_a"), 0.5)
BILLING = "Please look at ticket 999 about billing today"


@pytest.fixture
def router(make_agent, word_vectors):
    def make(cases=None, **settings):
        agent = make_agent(
            cases=cases or desk.cases(100), embeddings=True, proposers=["examples", "labels"], **settings
        )
        return agent, agent.improve()

    return make


def test_a_sure_classifier_answers_with_no_model_call_and_the_run_says_so(router):
    agent, outcome = router()
    assert (outcome.verdict, "answers by itself" in outcome.proposal.rationale) == ("approved", True)
    heard = []
    run = agent.run(BILLING, on_text=heard.append)
    assert (run.output, run.took_shortcut, run.usage.calls) == ("billing_team", True, 0)
    assert [delta.text for delta in heard] == ["billing_team"]
    assert agent.runs.get(run.id).took_shortcut


def test_the_model_is_asked_about_whatever_the_classifier_cannot_know(router):
    agent, _ = router()
    agent.run("Hello", session="s")
    runs = [agent.run("Wie spät ist es"), agent.run(BILLING, session="s"), agent.run(BILLING, variables={"vip": True})]
    assert [(run.took_shortcut, run.usage.calls) for run in runs] == [(False, 1)] * 3


def test_a_correction_or_a_right_answer_overrules_the_classifier_on_the_next_run(router):
    agent, _ = router()
    agent.feedback(agent.run(BILLING).id, expected="fraud_team")
    agent = flows.reopen(agent, lambda request: request.messages[-2].text)
    assert agent.run(BILLING).output == "fraud_team"


def test_the_operator_can_turn_shortcuts_off_before_or_after(router, tmp_path):
    agent, _ = router()
    agent = flows.reopen(
        agent, lambda request: "It is BILLING_TEAM, I think", ("scorer =", "shortcuts = false\nscorer =")
    )
    run = agent.run(BILLING)
    assert (run.output, run.took_shortcut) == ("billing_team", False)
    _, outcome = router(folder="other", shortcuts=False)
    assert "by itself" not in " ".join([outcome.proposal.rationale, *outcome.notes])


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
        guess, shown = whole.guess(case.input, 3, case.group)
        blind, _ = LabelClassifier([each for each in pool if each != case], EMBEDDER).guess(case.input, 3)
        assert guess.shortlist == blind.shortlist and case not in shown


@pytest.mark.parametrize("noise", [0, 0.4, 1])
def test_its_confidence_is_about_how_often_it_is_right(noise):
    classifier = LabelClassifier(list(noisy_cases(400, noise)), EMBEDDER)
    guesses = [(classifier.guess(case.input, 1)[0], case.expected) for case in noisy_cases(400, noise, seed=1)]
    right = sum(guess.shortlist[0] == expected for guess, expected in guesses)
    assert abs(sum(guess.confidence for guess, _ in guesses) - right) < 0.08 * len(guesses)


@pytest.mark.parametrize(
    ("joined", "kept"),
    [
        (", ".join, "kind_a, kind_c, unseen"),
        (lambda labels: ", ".join(f'"{label}"' for label in labels), '"kind_a", "kind_c", "unseen"'),
        ("\n".join, "kind_a\nkind_c\nunseen"),
        (
            lambda labels: "\n".join(f"- {each}: this, that" for each in labels),
            "- kind_a: this, that\n- kind_c: this, that\n- unseen: this, that",
        ),
    ],
)
def test_a_long_list_is_cut_to_the_shortlist_and_the_labels_that_no_case_has(joined, kept):
    prompt = "Prefer kind_b to kind_d when unsure. Choose from:\n{}\nBe brief.\n"
    listed = joined([*LABELS[:-1], "unseen", LABELS[-1]])
    assert with_shortlist(prompt.format(listed), GUESS) == prompt.format(kept)
    assert with_shortlist(prompt.format(joined(LABELS[:5])), GUESS) == prompt.format(joined(LABELS[:5]))


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("Kind B.", "kind_b"),
        ("It is kind_d!", "kind_d"),
        ("kind_d or kind_a", "kind_a"),
        ("unseen", "unseen"),
        ("", "kind_c"),
        ("No idea", "kind_c"),
    ],
)
def test_a_reply_is_mended_to_a_label(reply, label):
    assert mended(reply, GUESS, "Choose from: kind_a, unseen") == label
