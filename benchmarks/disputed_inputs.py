"""How often blind picks prove a change on unlabelled traffic, and how honest the reported gain is.

    python -m benchmarks.disputed_inputs [--agents 15] [--repeats 4000]

Each agent is the whole product: 2,000 imported runs, `propose`, and then `next`, `pick` and `weigh`. The model and the
person are simulated. That takes seconds an agent, so the repeats feed the same draws straight to the product's test.
"""

import argparse
import asyncio
import json
import random
import tempfile
from pathlib import Path
from statistics import fmean, median

from agent_self_improvement import Agent
from agent_self_improvement.contracts.experiments import BlindPick
from agent_self_improvement.contracts.settings import EvidenceSettings
from agent_self_improvement.experiments import statistics
from agent_self_improvement.experiments.picks.log import PickLog
from agent_self_improvement.testing import ScriptedModel

RUNS, MOST_PICKS = 2000, 60
CHANGES = [(0.07, 0.02), (0.05, 0.05)]
"""The shares of all inputs that a change fixes and breaks."""
SETTINGS = EvidenceSettings()
ANSWERS = {"fix": ("wrong", "right"), "break": ("right", "wrong"), "both": ("wrong", "false"), "agree": ("right",) * 2}
SCORES = {"fix": (0, 1), "break": (1, 0), "both": (0, 0), "agree": (0.5, 0.5)}
IDS = {"test": "exp_0", "case_id": "case_0", "baseline_id": "eval_0", "candidate_id": "eval_1", "group": ""}
PICKS = {kind: BlindPick(**IDS, side="heldout", baseline=old, candidate=new) for kind, (old, new) in SCORES.items()}


def draw(rng, fixes, breaks, count):
    """In a fifth of the disputes, both answers are wrong."""
    both = (fixes + breaks) / 4
    return rng.choices([*ANSWERS], (fixes, breaks, both, 1 - fixes - breaks - both), k=count)


async def pick_blind(agent, proposal_id):
    picks = 0
    while picks < MOST_PICKS and (pair := await agent.picks.next(proposal_id)):
        better = {pair.a: "a", pair.b: "b"}.get("right", "neither")
        await agent.picks.pick(proposal_id, pair.case_id, better)
        picks += 1
    return (await agent.picks.weigh(proposal_id)).verdict == "approved", picks


def whole_agent(seed, fixes, breaks):
    kinds = draw(random.Random(f"{seed} {fixes}"), fixes, breaks, RUNS)
    traffic = {f"Question {number} of week {seed}": kind for number, kind in enumerate(kinds)}

    def answer(request):
        return ANSWERS[traffic[request.messages[-1].text]]["with care" in request.messages[0].text]

    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.jsonl")
        log.write_text("\n".join(json.dumps({"input": text, "output": ANSWERS[it][0]}) for text, it in traffic.items()))
        model = ScriptedModel(answer)
        agent = Agent.create(Path(folder, "agent"), "m", backstory="Answer.", clients={"m": model}, embeddings=False)
        agent.runs.import_file(log)
        proven, picks = asyncio.run(pick_blind(agent, agent.propose(backstory="Answer with care.").proposal_id))
    return proven, picks, len(model.requests)


def only_the_test(rng, fixes, breaks):
    kinds = draw(rng, fixes, breaks, SETTINGS.heldout_max)
    disputes = [place for place, kind in enumerate(kinds) if kind != "agree"]
    kinds = kinds[: disputes[MOST_PICKS - 1] + 1] if len(disputes) >= MOST_PICKS else kinds
    log = PickLog([PICKS[kind] for kind in kinds], statistics.threshold(1), SETTINGS.heldout_max)
    return log.is_won, sum(kind != "agree" for kind in kinds[: len(log.counted)]), 2 * len(log.counted)


def report(title, results):
    wins = [(picks, calls) for proven, picks, calls in results if proven]
    cost = (
        f", in a median of {median(p for p, _ in wins):.0f} picks and {median(c for _, c in wins):.0f} calls"
        if wins
        else ""
    )
    print(f"  {title}: {len(wins)} of {len(results)} proven ({len(wins) / len(results):.1%}){cost}", flush=True)


def compare_estimates(rng, fixes, breaks, repeats):
    """Among the proofs that are followed by a fixed sample, how far each figure is from the true gain."""
    figures = {"the test's cases": [], "fixed sample": []}
    for _ in range(repeats):
        picks = [PICKS[kind] for kind in draw(rng, fixes, breaks, SETTINGS.heldout_max)]
        log = PickLog(picks, statistics.threshold(1), len(picks))
        if log.is_won and (used := len(log.counted)) <= SETTINGS.estimate_cases:
            proof = [pick.difference for pick in log.counted]
            sample = [pick.difference for pick in picks[used : used + SETTINGS.estimate_cases]]
            figures["the test's cases"].append((fmean(proof), *statistics.interval(proof)))
            figures["fixed sample"].append((fmean(sample), *statistics.fixed_sample_interval(sample)))
    for name, rows in figures.items():
        gain, width = fmean(gain for gain, _, _ in rows), fmean(high - low for _, low, high in rows)
        covered = fmean(low <= fixes - breaks <= high for _, low, high in rows)
        print(
            f"  {name}, in {len(rows)} proofs: {gain * 100:+.1f} points, {width * 100:.0f} wide, covers {covered:.1%}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=15)
    parser.add_argument("--repeats", type=int, default=4000)
    options, rng = parser.parse_args(), random.Random(0)
    for fixes, breaks in CHANGES:
        print(f"Fixes {fixes:.0%}, breaks {breaks:.0%}, within {MOST_PICKS} picks")
        report("the test alone", [only_the_test(rng, fixes, breaks) for _ in range(options.repeats)])
        if options.agents:
            report("whole agents", [whole_agent(seed, fixes, breaks) for seed in range(options.agents)])
    for fixes, breaks in ((0.12, 0.02), (0.4, 0.02)):
        print(f"A true gain of {(fixes - breaks) * 100:+.0f} points, as measured on")
        compare_estimates(rng, fixes, breaks, options.repeats // 4)


if __name__ == "__main__":
    main()
