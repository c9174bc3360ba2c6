"""Results at the Python prompt and in a notebook."""

from tests.helpers import desk

MARKUP = "<script>alert(1)</script>"
ESCAPED = "&lt;script&gt;alert(1)&lt;/script&gt;"


def test_an_outcome_prints_its_summary_and_shows_its_gates(make_agent):
    agent = make_agent(cases=desk.cases(60))
    outcome = agent.improve()
    assert repr(outcome).startswith(f"Outcome(verdict='approved', summary={outcome.summary!r}")
    assert len(str(outcome)) < 400
    assert all(f">{gate.gate}</td>" in outcome._repr_html_() for gate in outcome.proposal.verdict.gates)

    activation = agent.rollback(reason=MARKUP)
    assert repr(activation) == f"Activation(kind='rollback', version=1, previous=2, reason={MARKUP!r})"
    assert ESCAPED in activation._repr_html_()
