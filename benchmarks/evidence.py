"""How often the evidence rule promotes a change that is no better, and how often it finds one that is.

    python benchmarks/evidence.py [--series 1000] [--heldout 300] [--seed 0]

Only the scores are simulated. The alpha budget, the held-out test, the gates and the verdict policy are the
product's own. Every try goes straight to the held-out cases, without the screening on learn cases that would
stop most of the useless ones.
"""

import argparse
import asyncio
import random
import statistics
from contextlib import aclosing
from dataclasses import dataclass

from agent_self_improvement.composition_root import create_runtime_family
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.evaluation import CaseResult, Evaluation
from agent_self_improvement.contracts.experiments import Experiment
from agent_self_improvement.contracts.ids import EvaluationId, ExperimentId
from agent_self_improvement.contracts.improvement import Dossier
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.proposals import Binding
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.experiments.alpha_budget import AlphaBudget
from agent_self_improvement.experiments.heldout_test import HeldoutTest
from agent_self_improvement.proposals import verdicts
from agent_self_improvement.proposals.gates.chain import GateChain
from agent_self_improvement.testing import samples
from agent_self_improvement.tools.permissions import PermissionPolicy
from agent_self_improvement.versions import activation
from agent_self_improvement.workflows.graph import GraphChecker

SETTINGS = Settings(model="simulated:model")
FAMILY = create_runtime_family("default")
GRAPHS = GraphChecker(FAMILY.workflow_factory.create_node_types(), FAMILY.prompt_factory.create_validator(SETTINGS, []))
BASELINE, CANDIDATE, CASE = samples.blueprint("Old."), samples.blueprint("New."), samples.case("A case")
WRONG, RIGHT = (
    CaseResult(CASE, Evaluation(id=EvaluationId.random(), case_id=CASE.id, score=score)) for score in (0, 1)
)
BINDING = Binding(baseline="", candidate="", cases="", policy="")


@dataclass
class SimulatedEvaluator:
    fixes: float
    breaks: float
    rng: random.Random

    def compare(self, baseline, candidate, cases, job):
        async def results():
            shares = [self.fixes, self.breaks, 1 - self.fixes - self.breaks]
            for pair in self.rng.choices([(WRONG, RIGHT), (RIGHT, WRONG), (RIGHT, RIGHT)], shares, k=len(cases)):
                yield pair

        return aclosing(results())


async def series(evaluator, store, tries, heldout):
    """The cases that the first promotion took, or None when no try was promoted."""
    with store.write() as uow:
        uow.state.update(generation=uow.state.get().generation + 1)
    heldout_test = HeldoutTest(evaluator, AlphaBudget(store), SETTINGS.evidence)
    gates = GateChain(SETTINGS.gates, GRAPHS, PermissionPolicy(SETTINGS, ()), store)
    for _ in range(tries):
        untested = Experiment(id=ExperimentId.random(), conclusion="untested", explanation="")
        experiment = await heldout_test.prove(untested, BASELINE, CANDIDATE, [CASE] * heldout, Job())
        dossier = Dossier(samples.proposal("New."), BASELINE, CANDIDATE, [], experiment=experiment)
        if verdicts.decide(gates.check(dossier), dossier, BINDING, Usage()).decision == "approved":
            return len(experiment.heldout.pairs)
    return None


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=1000)
    parser.add_argument("--heldout", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    print("| Fixes | Breaks | Tries | Series with a promotion | Median cases to promote |\n|---|---|---|---|---|")
    for fixes, breaks, tries in [(0.07, 0.07, 20), (0.25, 0.25, 20), (0.12, 0.02, 1), (0.11, 0.04, 1), (0.32, 0.02, 1)]:
        store = FAMILY.persistence_factory.create_store("sqlite://")
        with store.write() as uow:
            activation.initialise(uow, BASELINE.artifacts)
        evaluator = SimulatedEvaluator(fixes, breaks, random.Random(options.seed))
        outcomes = [await series(evaluator, store, tries, options.heldout) for _ in range(options.series)]
        promoted = [cases for cases in outcomes if cases]
        median = f"{statistics.median(promoted):.0f}" if promoted and fixes > breaks else ""
        print(f"| {fixes:.0%} | {breaks:.0%} | {tries} | {len(promoted) / options.series:.1%} | {median} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
