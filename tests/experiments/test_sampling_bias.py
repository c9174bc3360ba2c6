"""Cases that cannot show what a change breaks support only a review, and an honest 0% can still be beaten."""

import json
import random
import re

import pytest

from agent_self_improvement.testing import call
from tests.helpers import desk

LABELS = ("urgent", "spam", "refund", "normal")
OLD = f"Reply with one of: {', '.join(LABELS)}.\n"
NEW = OLD + "Think again.\n"


def number_in(request):
    return int(re.search(r"\d+", request.messages[-1].text)[0])


def rows(right, count=60, start=0):
    return [{"input": f"Message {n}", "expected": right(n)} for n in range(start, start + count)]


def model_that(old, new):
    return lambda request: (new if "Think again" in request.messages[0].text else old)(number_in(request))


def label(n):
    return LABELS[n % 3]


def assert_proves_nothing(agent, outcome, why):
    assert (outcome.verdict, outcome.version, agent.status.failed_tries) == ("review", 1, 0)
    usefulness = desk.gate(outcome, "usefulness")
    assert (usefulness.code, why in usefulness.reason) == ("biased_cases", True)
    assert "%" not in outcome.summary


@pytest.mark.parametrize(
    ("right", "old", "scorer"),
    [
        (lambda n: "urgent", lambda n: "normal", "exact"),
        (label, lambda n: "normal", "exact"),
        (label, lambda n: label(n + 1), "exact"),
        (label, lambda n: label(n + (n % 20 > 0)), "exact"),
        (label, lambda n: f"I would call this {label(n + 1)}.", "contains"),
        (lambda n: f"intent_{n % 50}", lambda n: f"intent_{(n + 7) % 77}", "exact"),
        (lambda n: str(3 * n), lambda n: f"That makes {3 * n + 1}.", "number"),
        (lambda n: json.dumps({"id": n}), lambda n: json.dumps({"id": n + 1}), "json"),
    ],
    ids=["one label", "a label of the prompt", "other labels", "a few right", "prose", "many labels", "sums", "json"],
)
def test_a_file_of_mistakes_supports_only_a_review(make_agent, right, old, scorer):
    agent = make_agent(OLD, script=model_that(old, right), cases=rows(right), scorer=scorer)
    assert_proves_nothing(agent, agent.propose(backstory=NEW), "picked for being mistakes")


def test_so_does_a_file_of_wrong_tool_calls(make_agent, write_code):
    write_code("shop.py", "def refund(order: int): ...")

    def script(request):
        if request.messages[-1].role == "tool":
            return "Done."
        return call("refund", order=number_in(request) + ("Think again" not in request.messages[0].text))

    cases = rows(lambda n: [{"name": "refund", "arguments": {"order": n}}])
    agent = make_agent(OLD, script=script, cases=cases, scorer="calls", tools=["shop:refund"])
    assert_proves_nothing(agent, agent.propose(backstory=NEW), "picked for being mistakes")


@pytest.mark.slow
def test_a_search_on_mistakes_activates_nothing(make_agent):
    def script(request):
        return label(number_in(request) + (len(request.messages) == 2))

    agent = make_agent(OLD, script=script, cases=rows(label))
    assert_proves_nothing(agent, agent.improve(), "picked for being mistakes")


@pytest.mark.slow
@pytest.mark.parametrize("right", [lambda n: "urgent", label], ids=["one label", "several"])
def test_an_imported_log_of_mistakes_supports_only_a_review(make_agent, tmp_path, right):
    agent = make_agent("Triage.\n", script=model_that(lambda n: "routine", right))
    log = tmp_path / "mistakes.jsonl"
    log.write_text("\n".join(json.dumps({**row, "output": "routine"}) for row in rows(right)))
    agent.runs.import_file(log, reviewed=True)
    assert_proves_nothing(agent, agent.propose(backstory=NEW), "cannot prove" if right(1) == "urgent" else "mistakes")


@pytest.mark.slow
def test_mistakes_copied_from_traffic_are_known_by_their_runs(make_agent):
    agent = make_agent("Triage.\n", script=model_that(lambda n: "routine", label))
    for row in rows(label, 90):
        agent.run(row["input"])
    agent.cases.add(rows(label))
    assert_proves_nothing(agent, agent.propose(backstory=NEW), "log of mostly mistakes")


def test_lapses_of_format_were_picked_if_traffic_has_none(make_agent):
    agent = make_agent(OLD, script=model_that(lambda n: label(n) if n >= 60 else f"Well, {n} is hard to say", label))
    for row in rows(label, 20, start=60):
        agent.run(row["input"])
    agent.cases.add(rows(label))
    assert_proves_nothing(agent, agent.propose(backstory=NEW), "picked for being mistakes")


@pytest.mark.parametrize(
    ("right", "new", "scorer"),
    [
        (lambda n: "urgent", lambda n: "urgent", "exact"),
        (lambda n: "urgent" if n % 5 else "spam", lambda n: "urgent", "exact"),
        (lambda n: "urgent" if n % 5 else "spam", lambda n: "urgent" if n % 3 else "spam", "exact"),
        (label, lambda n: " ".join(LABELS), "contains"),
    ],
    ids=["one label", "the commonest label", "worse than the commonest", "every label at once"],
)
def test_cases_on_which_a_constant_does_as_well_support_only_a_review(make_agent, right, new, scorer):
    agent = make_agent(OLD, script=model_that(lambda n: "no idea", new), cases=rows(right), scorer=scorer)
    assert_proves_nothing(agent, agent.propose(backstory=NEW), "always answering")


@pytest.mark.parametrize(
    "old",
    [
        lambda n: f"Message {n} seems to be about {label(n)}, I think",
        lambda n: "unknown",
        lambda n: ("Emergency", "Junk", "Money")[n % 3],
        lambda n: "urgent",
        lambda n: random.Random(n).choice(LABELS),
    ],
    ids=["rambles", "a stock reply", "its own words", "one label", "guesses"],
)
def test_an_honestly_bad_prompt_can_be_beaten(make_agent, old):
    agent = make_agent(OLD, script=model_that(old, label), cases=rows(label, 100))
    assert agent.propose(backstory=NEW).verdict == "approved"


@pytest.mark.slow
def test_a_gain_on_rare_labels_is_proven(make_agent):
    def right(n):
        return "normal" if n % 10 else "urgent"

    agent = make_agent(OLD, script=model_that(lambda n: "normal", right), cases=rows(right, 300))
    assert agent.propose(backstory=NEW).verdict == "approved"


def test_an_edit_that_no_case_measures_waits_as_a_review(make_agent):
    agent = make_agent(desk.ALL_KNOWING, cases=desk.cases(40))
    outcome = agent.propose(backstory=desk.ALL_KNOWING + "Greet people by name. Send lawsuits to legal_team.")
    assert (outcome.verdict, outcome.version, agent.status.failed_tries) == ("review", 1, 0)
    assert (desk.gate(outcome, "usefulness").code, "40 cases" in desk.gate(outcome, "usefulness").reason) == (
        "harmless",
        True,
    )
    assert (desk.approve(agent, outcome).version, agent.status.proven) == (2, False)


def test_a_model_that_wavers_does_not_make_an_edit_harmful(make_agent):
    script = model_that(lambda n: label(n + (n % 10 == 0)), lambda n: label(n + (n % 10 == 5)))
    assert make_agent(OLD, script=script, cases=rows(label, 40)).propose(backstory=NEW).verdict == "review"


@pytest.mark.parametrize("side", ["learn", "heldout"])
def test_an_edit_that_breaks_a_case_is_rejected(make_agent, side):
    script = model_that(label, lambda n: label(n + (f"Message {n}" == victim)))
    agent = make_agent(OLD, script=script, cases=rows(label, 40))
    victim = min(desk.inputs(agent, side))
    assert agent.propose(backstory=NEW).verdict == "rejected"
