"""Results at the Python prompt and in a notebook."""

import pytest

from tests.helpers import desk

MARKUP = "<script>alert(1)</script>"
ESCAPED = "&lt;script&gt;alert(1)&lt;/script&gt;"


@pytest.mark.slow
def test_an_outcome_prints_its_summary_and_shows_its_gates(make_agent):
    agent = make_agent(cases=desk.cases(60))
    outcome = agent.improve()
    assert repr(outcome).startswith(f"Outcome(verdict='approved', summary={outcome.summary!r}")
    assert len(str(outcome)) < 400
    assert all(f">{gate.gate}</td>" in outcome._repr_html_() for gate in outcome.proposal.verdict.gates)

    activation = agent.rollback(reason=MARKUP)
    assert repr(activation) == f"Activation(kind='rollback', version=1, previous=2, reason={MARKUP!r})"
    assert ESCAPED in activation._repr_html_()


def test_a_run_and_its_feedback_print_briefly(make_agent):
    agent = make_agent(script=["Hello"])
    run = agent.run("word " * 1000)
    assert repr(run).startswith(f"Run(id='{run.id}', status='completed', version=1, input='word word")
    assert "output='Hello'" in str(run) and len(str(run)) < 400
    assert repr(agent.feedback(run.id, rating=0)).startswith(f"Receipt(run_id='{run.id}', rating=0.0")


def test_a_notebook_shows_users_text_as_text(make_agent):
    agent = make_agent(script=lambda request: MARKUP)
    run = agent.run(MARKUP)
    card = agent.eval([{"input": MARKUP, "expected": "sales_team"}])
    assert repr(card).startswith("Scorecard(version=1, score=0.0, cases=1, errors=0")
    for result, times in ((run, 2), (card, 2), (agent.feedback(run.id, comment=MARKUP), 1)):
        html = result._repr_html_()
        assert (html.count(ESCAPED), "<script>" in html) == (times, False)
