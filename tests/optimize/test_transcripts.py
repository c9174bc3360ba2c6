"""Runs as the writer reads them."""

from agent_self_improvement.optimize.workbench.transcripts import transcripts
from agent_self_improvement.testing import call


def test_a_prompt_is_named_and_a_word_that_is_also_a_description_is_left_alone(make_agent):
    agent = make_agent("Greet {{ name }} and ask for the city.", script=lambda _: "Hello.")
    results = agent.eval([{"input": "Hi", "expected": "Where?", "variables": {"name": "Ann"}}]).results
    (run,) = transcripts(results, {"prompt/opening": "Greet Ann", "description/book/place": "the city"}, 1000)
    assert "system message: <prompt/opening> and ask for the city." in run


def test_only_the_writer_is_told_that_a_result_is_a_stand_in(office):
    agent, model = office([call("send", what="a"), "Sent."])
    results = agent.eval([{"input": "Write to a", "expected": "Sent."}]).results
    assert model.requests[1].messages[-1].text == "ok"
    assert "stand-in result, as the tool does not run in a test: ok" in transcripts(results, {}, 1000)[0]
