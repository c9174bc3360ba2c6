"""The starting prompt, and what can be had with no language model at all."""

import numpy as np

from agent_self_improvement.context.embedder import _embed
from agent_self_improvement.contracts.errors import AgentFailure
from agent_self_improvement.contracts.llm import Message
from benchmarks.peers.task import as_calls


def starting_prompt(setup):
    yield "Starting prompt", lambda text: answer_with(setup, setup.task.prompt, text)


def no_model(setup):
    if not setup.task.expects_replies:
        return
    cases = setup.task.cases
    vectors = embed([row["input"] for row in cases])
    yield "No model: the nearest case", lambda text: cases[(vectors @ embed([text])[0]).argmax()]["expected"]
    if setup.task.scorer == "exact":
        from sklearn.linear_model import LogisticRegression

        fit = LogisticRegression(C=100, max_iter=1000).fit(vectors, [row["expected"] for row in cases])
        yield "No model: logistic regression", lambda text: fit.predict(embed([text]))[0]


def answer_with(setup, prompt, text, choices=()):
    task, messages = setup.task, [{"role": "system", "content": prompt}, {"role": "user", "content": text}]
    longest = task.longest_reply(setup.meter.endpoint)
    try:
        reply = setup.meter.ask(messages, longest, tools=task.specs, choices=choices).message
    except AgentFailure:  # A prompt that overflows the context is a wrong answer, as it is for `asi`.
        reply = Message(role="assistant")
    return as_calls(reply.calls) if task.tools else reply.text


def embed(texts):
    return np.array([np.frombuffer(vector, np.float32) for vector in _embed(texts)])
