"""One race of a search: the ideas for changing one blueprint, from their drafting to their ranking."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from agent_self_improvement.contracts.artifacts import EXAMPLES, Artifact, ChangeSet, ExampleSet
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.errors import BudgetExhausted, StoreError
from agent_self_improvement.contracts.improvement import Dossier, Proposer, Submission
from agent_self_improvement.contracts.text import shorten
from agent_self_improvement.experiments.successive_halving import Entrant, SuccessiveHalving
from agent_self_improvement.optimize.rejected_candidates import RejectedCandidates
from agent_self_improvement.optimize.workbench import LearnWorkbench
from agent_self_improvement.proposals.gates.chain import GateChain
from agent_self_improvement.versions.blueprints import Blueprints


@dataclass(frozen=True)
class ProposalHistory:
    """Earlier changes to this version. Proposers see only the first list, which hides how a proof went."""

    unpromoted: Sequence[ChangeSet]
    turned_down: Sequence[ChangeSet]
    largest_pool: int = 0
    """Of the sets of examples that are active or were tried."""


@dataclass
class SearchRound:
    race: SuccessiveHalving
    blueprints: Blueprints
    gates: GateChain
    setbacks: RejectedCandidates
    past: ProposalHistory
    notes: list[str]
    learn: Sequence[Case]
    entrants: list[Entrant] = field(default_factory=list)
    remembered: int = 0
    """How many ideas were left out for having lost before."""

    @property
    def ranked(self) -> list[Entrant]:
        return sorted((e for e in self.entrants if e.tally.pairs and not e.fault), key=_standing)

    async def invite(self, name: str, proposer: Proposer, bench: LearnWorkbench) -> None:
        try:
            drafts = await proposer.propose(bench)
            ideas = [bench.submission(draft, name) for draft in drafts]
        except (BudgetExhausted, StoreError):
            raise
        except Exception as error:
            self.notes.append(f"The {name} proposer was skipped: {shorten(str(error) or repr(error), 300)}")
        else:
            for idea in ideas:
                self.enter(idea)

    def enter(self, idea: Submission) -> None:
        idea = self._with_its_setup(idea)
        # A pool that has barely grown is barely a change, and would waste a try.
        is_premature = self.race.job.is_rationed and 0 < pool_of(idea.change.changes) < 2 * self.past.largest_pool
        if is_premature or any(idea.change == entrant.submission.change for entrant in self.entrants):
            return
        if idea.change in self.setbacks:
            self.remembered += 1
            return
        candidate = self.blueprints.candidate(self.race.baseline, idea)
        results = self.gates.check(Dossier(idea, self.race.baseline, candidate, self.learn))
        objections = [result.reason for result in results if result.outcome == "fail"]
        if idea.change in self.past.turned_down:
            objections.append("It was already turned down.")
        if objections:
            self.notes.append(f"Not tried: an idea of the {idea.author} proposer. {' '.join(objections)}")
        else:
            self.entrants.append(Entrant.of(idea, candidate))

    def _with_its_setup(self, idea: Submission) -> Submission:
        """A shortcut records the prompt and model that it is tested with, as its proof speaks of no others."""
        recipe = idea.change.changes.get(EXAMPLES)
        if not (isinstance(recipe, ExampleSet) and recipe.shortcut):
            return idea
        candidate = self.blueprints.candidate(self.race.baseline, idea)
        setup = candidate.setup_with(self.race.evaluator.kernel.loop.endpoint(candidate).model)
        changes = {**idea.change.changes, EXAMPLES: recipe.model_copy(update={"proven_with": setup})}
        return idea.model_copy(update={"change": ChangeSet(changes=changes)})

    async def run(self) -> None:
        """Races those that are new. It may be run again, once there are more."""
        if fresh := [entrant for entrant in self.entrants if not (entrant.reached or entrant.fault)]:
            await self.race.run(fresh)


def _standing(entrant: Entrant) -> tuple[object, ...]:
    """A clear winner stops early, so how far an entrant got counts only among the rest."""
    return not entrant.tally.test.won, -entrant.reached, entrant.rank


def pool_of(artifacts: Mapping[str, Artifact | None]) -> int:
    """How many cases its examples are picked from, if they are picked for each input."""
    examples = artifacts.get(EXAMPLES)
    return len(examples.cases) if isinstance(examples, ExampleSet) and examples.ranking else 0
