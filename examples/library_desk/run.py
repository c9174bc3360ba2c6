"""A library's desk agent learns house rules that its policy leaves out, from whole conversations.

It is scored on `unseen.jsonl` before and after. With --simulated, a model plays the members of `scenarios.jsonl`
instead, and nothing is improved. The cases are model-written and model-labelled. Running it again resumes.
"""

import argparse
import asyncio
import shutil
from pathlib import Path

from agent_self_improvement import Agent
from agent_self_improvement.contracts.jobs import Progress

HERE = Path(__file__).parent


class Printed(Progress):
    def note(self, text, **fields):
        print(f"  {text}", flush=True)

    def stage(self, name, total):
        print(f"  {name} ({total})", flush=True)


def open_agent(options):
    if (options.folder / "asi.toml").exists():
        return Agent.open(options.folder)
    options.folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(HERE / "library.py", options.folder)
    models, writer = {options.model: {"max_output_tokens": 80}}, None
    if options.writer_url:
        writer = f"openai-compatible:{options.writer_model}"
        models[writer] = {"base_url": options.writer_url, "context_tokens": 200_000, "max_output_tokens": 16_000}
    agent = Agent.create(
        options.folder,
        options.model,
        base_url=options.base_url,
        backstory=(HERE / "policy.md").read_text(),
        environment="library:Library",
        scorer="state",
        proposer_model=writer,
        models=models,
        limits={"max_turns": 5, "model_seconds": 3600},
        embeddings=False,
    )
    agent.cases.add(HERE / "cases.jsonl")
    return agent


def score(agent, name, version, repeats):
    card = agent.eval(HERE / f"{name}.jsonl", version=version, repeats=repeats, progress=Printed())
    agent.reports.write_transcripts(card, file := agent.folder / f"{name}-version-{card.version}.jsonl")
    if cause := card.shortfall(None):
        raise SystemExit(cause)
    chances = ", ".join(f"pass^{k} {chance:.1%}" for k, chance in enumerate(card.pass_k, 1) if chance is not None)
    print(f"Version {card.version} on {name}: {chances}, with {card.errors} errors in {card.cases} cases. Read {file}")


def improve(agent, max_calls):
    outcome = agent.improve(max_calls=max_calls, progress=Printed())
    print(f"Verdict: {outcome.verdict}", *outcome.reasons, sep="\n  ")
    if outcome.proposal_id:
        agent.reports.write(report := agent.reports.get(outcome.proposal_id), agent.folder / "report.html")
        print(*(line for part in report.diff for line in (f"=== {part.name}", *part.lines[1:])), sep="\n")
    if outcome.verdict == "review":
        print("The gain is not proven. The change is approved all the same, so that it can be scored.")
        asyncio.run(agent.proposals.approve(outcome.proposal_id))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Where to make the agent.")
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--base-url")
    parser.add_argument("--writer-url", help="An OpenAI-compatible server that writes the edits.")
    parser.add_argument("--writer-model", default="writer", help="The model to ask that server for.")
    parser.add_argument("--max-calls", type=int, default=600)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--simulated", action="store_true")
    options = parser.parse_args()

    agent = open_agent(options)
    if options.simulated:
        score(agent, "scenarios", None, repeats=1)
        return
    score(agent, "unseen", 1, options.repeats)
    if agent.versions.get().number == 1:
        improve(agent, options.max_calls)
    score(agent, "unseen", None, options.repeats)


if __name__ == "__main__":
    main()
