"""Whether a real gain is still found after many cycles with nothing to learn.

    python -m benchmarks.idle_cycles [--series 10] [--gains 20] [--cycles 100] [--seed 0]

Only the scores are simulated. The split, the generations, the search, the confirming half, the alpha budget, the test,
the gates and the verdict policy are the product's own. Every idle cycle is given a finalist that is no better.
"""

import argparse
import asyncio
import random
import statistics
import tempfile
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from agent_self_improvement import Agent
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.evaluation import CaseResult, Evaluation
from agent_self_improvement.contracts.ids import CaseId, EvaluationId, ExperimentId, ProposalId
from agent_self_improvement.contracts.improvement import Dossier, Draft
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.proposals import Binding
from agent_self_improvement.evals.evaluator import Evaluator
from agent_self_improvement.experiments.runner import ExperimentRunner
from agent_self_improvement.optimize.search.pool import SearchTask
from agent_self_improvement.proposals import verdicts
from agent_self_improvement.testing import ScriptedModel, samples

NEW_CASES, BASELINE_SCORE, DIFFERING, REAL_GAIN = 20, 0.7, 0.2, (0.12, 0.02)
PROPOSAL, CASE = samples.proposal("New.", author="simulated", is_rationed=True), samples.case("A case")
BINDING = Binding(baseline="", candidate="", cases="", policy="")


@cache
def graded(is_right):
    return CaseResult(CASE, Evaluation(id=EvaluationId.random(), case_id=CASE.id, score=float(is_right)))


def answered(case, is_right):
    return CaseResult(case, graded(is_right).evaluation.model_copy(update={"output": case.wanted * is_right}))


@dataclass
class Scores:
    """Stands in for the evaluator. A version keeps its result on a case, as the cache makes it do."""

    real: Evaluator
    rng: random.Random
    effect: tuple[float, float] = (0, 0)
    old: dict[CaseId, bool] = field(default_factory=dict)
    new: dict[CaseId, bool] = field(default_factory=dict)

    def __getattr__(self, name):
        return getattr(self.real, name)

    def next_candidate(self, fixes, breaks):
        self.effect, self.new = (fixes / (1 - BASELINE_SCORE), breaks / BASELINE_SCORE), {}

    async def grade_all(self, blueprint, cases, job):
        is_right = self._was_right if blueprint.version else self._is_right
        return [answered(case, is_right(case)) for case in cases]

    def grade_each(self, blueprint, cases, job):
        async def results():
            for result in await self.grade_all(blueprint, cases, job):
                yield result

        return aclosing(results())

    def compare(self, baseline, candidate, cases, job):
        async def results():
            for case in cases:
                was_right = self._was_right(case)
                is_right = self._draw(case, was_right)
                yield CaseResult(case, graded(was_right).evaluation), CaseResult(case, graded(is_right).evaluation)

        return aclosing(results())

    def _draw(self, case, was_right):
        return self.new.setdefault(case.id, was_right != (self.rng.random() < self.effect[was_right]))

    def _is_right(self, case):
        return self.new[case.id] if case.id in self.new else self._draw(case, self._was_right(case))

    def _was_right(self, case):
        return self.old.setdefault(case.id, self.rng.random() < BASELINE_SCORE)


class OneDraft:
    async def propose(self, workbench):
        return [Draft(change=PROPOSAL.change, rationale=PROPOSAL.rationale)]


class Simulation:
    """The cases arrive once. Each series then meets them with scores and an alpha budget of its own."""

    def __init__(self, folder, idle_cycles):
        agent = Agent.create(folder, "none", backstory="Old.", clients={"none": ScriptedModel([])}, embeddings=False)
        self.runtime, self.datasets = agent._runtime, []
        self.pipeline, self.baseline = self.runtime.pipeline, self.runtime.blueprints.active()
        self.candidate = self.runtime.blueprints.candidate(self.baseline, PROPOSAL)
        for cycle in range(idle_cycles + 1):
            agent.cases.add([{"input": f"Case {cycle} of {n}", "expected": f"label_{n}"} for n in range(NEW_CASES)])
            with self.runtime.store.read() as uow:
                self.datasets.append((uow.state.get().generation, self.pipeline.load_cases()))

    async def idle(self, rng, *, same_finalist=False):
        """Leaves the alpha budget as the idle cycles do, and returns their verdicts."""
        scores, current, decided = Scores(self.runtime.evaluator, rng), None, []
        for generation, cases in self.datasets[:-1]:
            if generation != current:
                current = generation
                self._renew_the_alpha_budget()
            if not (same_finalist and decided):
                scores.next_candidate(DIFFERING / 2, DIFFERING / 2)
            decided.append(await self._judge(scores, cases))
        if self.datasets[-1][0] != current:
            self._renew_the_alpha_budget()
        return decided

    def lose_a_try_in_every_cycle(self):
        """The most that any run of idle cycles could cost."""
        self._renew_the_alpha_budget()
        for generation, _ in self.datasets[:-1]:
            if generation == self.datasets[-1][0]:
                self.pipeline.heldout_test.alpha_budget.open(ExperimentId.random())

    async def finds(self, rng, effect=REAL_GAIN):
        """Whether the last cycle promotes it. A miss may spend a try, which counts against any later call."""
        scores, (_, cases) = Scores(self.runtime.evaluator, rng), self.datasets[-1]
        scores.next_candidate(*effect)
        optimizer = self.runtime.improvement.optimizer
        services = replace(optimizer.services, evaluator=scores)
        optimizer = replace(optimizer, services=services, proposers={"simulated": OneDraft()})
        # Each gain stands for another change, so none is left out because an earlier one lost.
        job = Job(is_rationed=True, cache_scope=ExperimentId.random())
        found = await optimizer.run(SearchTask(self.baseline), cases, job)
        return found.finalist is not None and (await self._judge(scores, cases)).decision == "approved"

    def _renew_the_alpha_budget(self):
        with self.runtime.store.write() as uow:
            uow.state.update(generation=uow.state.get().generation + 1)

    async def _judge(self, scores, cases):
        pipeline, proposal = self.pipeline, PROPOSAL.model_copy(update={"id": ProposalId.of(scores.rng.random())})
        heldout_test, job = replace(pipeline.heldout_test, evaluator=scores), Job(is_rationed=True)
        runner = ExperimentRunner(
            pipeline.settings,
            pipeline.blueprints,
            scores,
            heldout_test,
            proposal,
            self.baseline,
            self.candidate,
            cases,
            job,
        )
        dossier = Dossier(proposal, self.baseline, self.candidate, [], experiment=await runner.run())
        return verdicts.decide(pipeline.gates.check(dossier), dossier, BINDING, Usage())


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--series", type=int, default=10)
    parser.add_argument("--gains", type=int, default=20, help="real gains to try after each series")
    parser.add_argument("--cycles", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    print("| Idle cycles | Tries spent: mean, most | Promoted | Real gain found |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        simulation, rng = Simulation(Path(folder), options.cycles), random.Random(options.seed)
        for name, is_same in [("A new finalist each time", False), ("The same finalist each time", True)]:
            tries, promoted, found = [], 0, []
            for _ in range(options.series):
                decided = await simulation.idle(rng, same_finalist=is_same)
                tries.append(sum(verdict.experiment.attempt is not None for verdict in decided))
                promoted += sum(verdict.decision == "approved" for verdict in decided)
                found += [await simulation.finds(rng) for _ in range(options.gains)]
            spent = f"{statistics.fmean(tries):.1f}, {max(tries)}"
            print(f"| {name} | {spent} | {promoted} | {sum(found)} of {len(found)} |", flush=True)
        simulation.lose_a_try_in_every_cycle()
        found = [await simulation.finds(rng) for _ in range(options.series * options.gains)]
        print(f"| Each loses a try | {options.cycles} | | {sum(found)} of {len(found)} |")


if __name__ == "__main__":
    asyncio.run(main())
