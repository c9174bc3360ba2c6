"""From a week of chats with two planted faults to a fix: `asi insights`, then `asi improve --insight`.

    python -m benchmarks.planted_faults [--model M] [--writer-url URL --writer-model NAME]

Replies are cached, so running it again resumes.
"""

import argparse
import json
import re
import shutil
from pathlib import Path

from agent_self_improvement import Agent
from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.cli.output.terminal import watching
from agent_self_improvement.contracts.errors import AsiError
from benchmarks.peers.__main__ import create_catalog, file_name, writer_name
from benchmarks.peers.meter import Meter
from benchmarks.planted_faults import chats

MODEL, WRITER = "bench:model", "bench:writer"
LONGEST_REPLY = 200
PRECISION_OF_A_MATCH = 0.6


def create_agent(options, clients):
    catalog, folder = create_catalog(options, clients), options.folder
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    files = options.out / "replies", folder / "exchanges.jsonl"
    meters = {MODEL: Meter(catalog, options.model, *files, "agent")}
    if options.writer_url:
        meters[WRITER] = Meter(catalog, writer_name(options), *files, "writer")
    limits = "context_tokens", "max_output_tokens"
    models = {name: {it: getattr(meter.endpoint, it) for it in limits} for name, meter in meters.items()}
    models[MODEL]["max_output_tokens"] = LONGEST_REPLY
    agent = Agent.create(
        folder / "agent",
        MODEL,
        backstory=chats.PROMPT,
        clients=meters,
        embeddings=False,
        models=models,
        limits={"concurrency": 1, "model_seconds": meters[MODEL].endpoint.timeout_seconds},
    )
    (log := folder / "week.jsonl").write_text("".join(json.dumps(row) + "\n" for row in chats.week(options.seed)))
    agent.runs.import_file(log)
    return agent, meters


def with_the_writer(agent, meters):
    """It joins after the insights, so that finding the faults is the smaller model's work alone."""
    if WRITER not in meters:
        return agent
    settings = agent.folder / "asi.toml"
    settings.write_text(f'proposer_model = "{WRITER}"\n{settings.read_text()}')
    return Agent.open(agent.folder, clients=meters)


def match(agent, insights, fault):
    """The first insight that a model found and whose runs mostly have the planted fault, with its judge's record."""
    for rank, insight in enumerate(insights, 1):
        hits = [chats.has(fault, agent.runs.get(run_id).output) for run_id in insight.run_ids]
        if insight.kind == "fault" and hits and sum(hits) >= PRECISION_OF_A_MATCH * len(hits):
            return {"rank": rank, "id": insight.id, "title": insight.title} | agreement(agent, insight, fault)
    return None


def agreement(agent, insight, fault):
    with agent._runtime.store.read() as uow:
        read = {it.run_id: bool(it.faults[insight.id]) for it in uow.readings.all() if insight.id in it.faults}
    pairs = [(said, chats.has(fault, agent.runs.get(run_id).output)) for run_id, said in read.items()]
    return {
        "estimate": [insight.low, insight.count, insight.high],
        "planted": chats.CHATS[fault],
        "judged": len(pairs),
        "agreed": sum(said == truth for said, truth in pairs),
        "missed": pairs.count((False, True)),
        "false_alarms": pairs.count((True, False)),
    }


def on_unseen_chats(agent):
    figures = {}
    for name, questions in zip(("membership", "other"), chats.unseen(), strict=True):
        replies = [(agent.run(question).output, fact) for question, fact in questions]
        figures[name] = {
            "chats": len(replies),
            "with_the_fault": sum(chats.has(chats.LARGER, reply) for reply, _ in replies),
            "with_the_fact": sum(bool(re.search(rf"(?i)\b(?:{fact})", reply)) for reply, fact in replies),
        }
    return figures


def pick_by_the_truth(agent, proposal_id, most):
    """Stands in for a person, who prefers the reply without the larger fault."""
    picks = 0
    while picks < most and (pair := wait_for(agent.picks.next(proposal_id))):
        faulty = chats.has(chats.LARGER, pair.a), chats.has(chats.LARGER, pair.b)
        wait_for(
            agent.picks.pick(proposal_id, pair.case_id, {(False, True): "a", (True, False): "b"}.get(faulty, "same"))
        )
        picks += 1
    return picks, wait_for(agent.picks.weigh(proposal_id))


def fix(agent, insight_id, options):
    with watching() as progress:
        outcome = agent.improve(insight=insight_id, max_calls=options.improve_calls, progress=progress)
    print(*outcome.reasons, sep="\n", flush=True)
    figures = {"verdict": outcome.verdict, "calls": outcome.usage.calls}
    if outcome.verdict == "review" and options.picks:
        figures["picks"], outcome = pick_by_the_truth(agent, outcome.proposal_id, options.picks)
    if outcome.verdict == "review":
        wait_for(agent.proposals.approve(outcome.proposal_id))
    if agent.status.version > 1:
        figures |= {"proven": agent.status.proven, "prompt": agent.versions.get().prompt}
        figures["after"] = on_unseen_chats(agent)
        agent.rollback()
    return figures | {"before": on_unseen_chats(agent)}


def parse(arguments):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM3-3B", help="it answers, reads and judges")
    parser.add_argument("--writer-url", help="an OpenAI-compatible server that writes the edits")
    parser.add_argument("--writer-model", help="the model to ask that server for")
    parser.add_argument("--read-calls", type=int, default=80, help="for `asi insights`")
    parser.add_argument("--improve-calls", type=int, default=240, help="for `asi improve`; 0 stops after the insights")
    parser.add_argument("--picks", type=int, default=0, help="try to prove the fix with at most this many picks")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path(".bench"))
    options = parser.parse_args(arguments, argparse.Namespace(at_once=1))
    if bool(options.writer_url) != bool(options.writer_model):
        parser.error("Give both --writer-url and --writer-model, or neither.")
    name = "-".join(filter(None, [options.model.rpartition("/")[2], options.writer_model, str(options.seed)]))
    options.folder = options.out / "planted-faults" / file_name(name)
    return options


def main(arguments=None, clients=None):
    agent, meters = create_agent(options := parse(arguments), clients or {})
    with watching() as progress:
        insights = agent.insights.find(max_calls=options.read_calls, progress=progress)
    results = {"insights": [f"{each.count}: {each.title}" for each in insights]}
    results |= {fault: match(agent, insights, fault) for fault in chats.TRUTH}
    print(json.dumps(results, indent=1), flush=True)
    if (larger := results[chats.LARGER]) and options.improve_calls:
        results["fix"] = fix(with_the_writer(agent, meters), larger["id"], options)
        print(json.dumps(results["fix"], indent=1))
    (options.folder / "results.json").write_text(json.dumps(results, indent=1))
    return results


if __name__ == "__main__":
    try:
        main()
    except AsiError as error:
        raise SystemExit(str(error)) from None
