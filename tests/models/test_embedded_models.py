"""The real embedded language model and embedding model. They are downloaded once."""

import asyncio
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.composition_root import create_runtime_family
from agent_self_improvement.contracts.components.context import ContextQuery
from agent_self_improvement.contracts.errors import ContextOverflow, SetupError
from agent_self_improvement.contracts.llm import LlmRequest, Message, ToolSpec, object_schema
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.models.decorators.emulated_tools import EmulatedTools
from agent_self_improvement.testing import call, samples
from agent_self_improvement.testing.suites import EmbedderContract

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("real models")]

TINY = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
FAMILY = create_runtime_family("default")


def fetched(needs, load):
    try:
        return load()
    except SetupError as error:
        return needs(False, str(error))


@pytest.fixture(scope="module")
def tiny(needs):
    return fetched(needs, lambda: FAMILY.llm_factory.create_catalog(Settings(model=TINY), {}, {}).connect(TINY))


@pytest.fixture
def embedder(needs, tmp_path):
    store = FAMILY.persistence_factory.create_store(f"sqlite:///{tmp_path}/store.db")
    embedder = FAMILY.context_factory.create_embedder(Settings(model=TINY), store)
    fetched(needs, lambda: embedder.embed(["Hello"]))
    return embedder


class TestMiniLm(EmbedderContract):
    pass


def test_embeddings_find_an_example_that_shares_no_word(embedder):
    pool = [samples.case(text) for text in ("Will it rain tomorrow", "The parcel never arrived", "Change the password")]
    query = ContextQuery(samples.with_examples(pool, 1, "hybrid"), "my delivery is missing", (), 1000)
    assert FAMILY.context_factory.create_selector(embedder).select(query).examples == (pool[1],)


def test_the_similar_scorer_prefers_the_same_meaning(make_agent, embedder):
    replies = {
        "same": "Your package will come on Monday.",
        "other": "Bananas are yellow.",
        "equal": "The parcel arrives Monday.",
    }
    agent = make_agent(script=lambda request: replies[request.messages[-1].text], scorer="similar", embeddings=True)
    card = agent.eval([{"input": key, "expected": replies["equal"]} for key in replies])
    same, other, equal = (result.evaluation.score for result in card.results)
    assert other < 0.3 < 0.6 < same < equal == 1


def test_the_converted_model_makes_sense_and_streams(tiny, tmp_path):
    deltas = []
    agent = Agent.create(tmp_path, TINY, models={TINY: {"max_output_tokens": 16}})
    run = agent.run("What is the capital of France?", on_text=deltas.append)
    assert "Paris" in run.output
    assert "".join(delta.text for delta in deltas) == run.output
    assert (run.usage.calls, run.usage.usd) == (1, 0)


def test_with_concurrency_two_replies_are_written_together_and_each_has_a_whole_context(tiny):
    settings = Settings(model=TINY, models={TINY: {"concurrency": 2, "context_tokens": 256, "max_output_tokens": 24}})
    client, writers = FAMILY.llm_factory.create_catalog(settings, {}, {}).connect(TINY), []

    def ask(animal):
        text = f"{'7' * 120} Tell a long story about a {animal}."
        request = LlmRequest(TINY, (Message(role="user", text=text),), "t", on_text=lambda _: writers.append(animal))
        return client.complete(request)

    async def both():
        return await asyncio.gather(ask("fox"), ask("whale"))

    assert all(reply.usage.input_tokens > 128 for reply in asyncio.run(both()))
    assert len(list(groupby(writers))) > 2


def test_its_tool_calls_are_held_to_the_schema(tiny):
    light = ToolSpec(
        name="light", description="Sets the light.", parameters=object_schema(state={"enum": ["on", "off"]})
    )
    turns = []
    for state in ("on", "off", "on"):
        shown = call("light", state=state)
        turns += [
            Message(role="user", text=f"Light {state}"),
            Message(role="assistant", calls=(shown,)),
            Message(role="tool", answers=shown),
        ]
    request = LlmRequest(TINY, (*turns, Message(role="user", text="Light dimmed")), "t", tools=(light,))
    (made,) = asyncio.run(EmulatedTools(tiny).complete(request)).message.calls
    assert made.name == "light"
    assert made.arguments in ({"state": "on"}, {"state": "off"})


def test_its_own_overflow_is_reported_as_one(tiny):
    digits = Message(role="user", text="7" * 6000)  # A token each, so the estimate lets them through.
    with pytest.raises(ContextOverflow, match="over the context limit"):
        asyncio.run(tiny.complete(LlmRequest(TINY, (digits,), "t")))


def test_a_missing_or_broken_model_file_is_named(tmp_path):
    (tmp_path / "broken.gguf").write_bytes(b"not a model")
    assert "no model at" in Agent.create(tmp_path / "a", f"local:{tmp_path}/absent.gguf").run("Hi").error
    assert "whole GGUF file" in Agent.create(tmp_path / "b", f"local:{tmp_path}/broken.gguf").run("Hi").error


def test_the_support_example_stops_repeating_its_corrected_mistake(tiny, tmp_path):
    command = [sys.executable, Path(__file__).parents[2] / "examples/support_agent/run.py", tmp_path, "--model", TINY]
    out = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert ["45 days" in part for part in out.split("Bob:")] == [False, True]
