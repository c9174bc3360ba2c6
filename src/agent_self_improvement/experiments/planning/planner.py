"""Says what a job will cost and what its cases can prove, before anything is spent."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.budget import Budget, dollars
from agent_self_improvement.contracts.errors import unpriced
from agent_self_improvement.contracts.llm import ModelCatalog
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.evals.dataset import Dataset
from agent_self_improvement.experiments import statistics
from agent_self_improvement.experiments.checks import CASES_A_SLICE
from agent_self_improvement.experiments.planning.forecast import Cost, CostForecast
from agent_self_improvement.experiments.successive_halving import CLEAR_WIN
from agent_self_improvement.runtime.toolbox import Toolbox
from agent_self_improvement.text.formatting import counted

# The estimate assumes a change like this one: it fixes 12% of cases and breaks 2%.
MODEST_GAIN = [1.0] * 6 + [-1.0] + [0.0] * 43
TYPICAL_CANDIDATES = 4
TYPICAL_LEARN_CASES = 60


class Plan(Record):
    """What a job would cost and what its cases can prove, worked out without calling a model."""

    learn_cases: int
    heldout_cases: int
    attempt: int
    fixes_needed: int
    provable: bool
    fewest_calls: int
    likely_calls: int
    max_calls: int
    likely_usd: float | None
    statements: tuple[str, ...]


@dataclass(frozen=True)
class Planner:
    settings: Settings
    toolbox: Toolbox
    catalog: ModelCatalog
    search_share: float
    """The part of a budget that the search may use."""

    def plan(self, baseline: Blueprint, cases: Dataset, attempt: int, budget: Budget) -> Plan:
        forecast = CostForecast(self.settings, self.catalog, self.toolbox, baseline, cases)
        if budget.max_usd < math.inf and forecast.endpoint.price is None and not self.settings.is_wrapped:
            raise unpriced(forecast.endpoint.model)
        goal = statistics.threshold(attempt)
        learn, heldout, fixes = len(cases.learn_sample), cases.heldout_size, statistics.fixes_needed(goal)
        modest = statistics.cases_needed(MODEST_GAIN, goal) or heldout
        provable = heldout >= fixes

        seen, own = forecast.measured, forecast.answering.calls
        fewest = 2 * (min(learn, statistics.fixes_needed(CLEAR_WIN)) + fixes * provable)
        turns = min((1 + len(case.follow_ups) for case in cases.learn), default=1)
        fewest *= min((each.calls for each in seen), default=turns)
        searched = (1 + TYPICAL_CANDIDATES) * min(learn, TYPICAL_LEARN_CASES)
        runs = searched + 2 * min(heldout, modest) * provable
        slices = Counter(tag for case in cases.everything for tag in case.tags)
        runs += 2 * sum(each.is_always_checked for each in cases.everything) + sum(
            min(n, CASES_A_SLICE) for n in slices.values()
        )
        a_run = forecast.answering + forecast.simulating + forecast.judging
        search, whole = a_run * searched + forecast.writing, a_run * runs + forecast.writing
        likely, usd = math.ceil(whole.calls), whole.usd
        needed = max(whole.calls, search.calls / self.search_share)
        cost = (
            f"Expect about {counted(likely, 'model call')}{'' if usd is None else f' ({dollars(usd)})'}; "
            f"a large gain takes fewer. {_what_the_budget_buys(budget, fewest, needed)}"
        )
        if self.settings.command:
            cost = f"Each run of your command counts as one call, and its cost is unknown. {cost}"
        elif self.settings.is_wrapped:
            cost = (
                f"Your function has averaged {own:.1f} model calls a run. {cost}" if seen else _unmeasured(runs, budget)
            )

        statements = [
            f"{counted(learn, 'learn case')} to search on, and {heldout:,} held out for the proof.",
            _what_can_be_proven(heldout, fixes, modest, attempt),
            cost,
        ]
        statements += self._about_dollars(forecast, search, whole, budget)
        if cases.has_open_cases:
            statements.append("Some cases have no right answer. A judge compares their answers by rubric.md.")
        if cases.biased:
            statements.append(cases.bias_warning)
        if cases.unscorable:
            statements.append(
                f"The {self.settings.scorer} scorer cannot score {counted(len(cases.unscorable), 'case')}, "
                "which the job leaves out. `asi eval` says why."
            )
        return Plan(
            learn_cases=learn,
            heldout_cases=heldout,
            attempt=attempt,
            fixes_needed=fixes,
            provable=provable,
            fewest_calls=fewest,
            likely_calls=likely,
            max_calls=int(budget.max_calls),
            likely_usd=usd,
            statements=tuple(statements),
        )

    def _about_dollars(self, forecast: CostForecast, search: Cost, whole: Cost, budget: Budget) -> Iterator[str]:
        limit, for_the_search = budget.max_usd, budget.max_usd * self.search_share
        if whole.usd and forecast.guesses_reasoning:
            yield "The model reasons, and how much is a guess until it has run. `asi eval` on a few cases measures it."
        if forecast.least_reserved > for_the_search:
            yield (
                f"The limit of {dollars(limit)} is too low for one call, which reserves "
                f"{dollars(forecast.least_reserved)} for its reply. Raise `max_usd=`, or lower max_output_tokens."
            )
        elif (whole.usd or 0) > limit or (search.usd or 0) > for_the_search:
            yield f"The limit of {dollars(limit)} may end the job sooner."


def _what_can_be_proven(heldout: int, fixes: int, modest: int, attempt: int) -> str:
    bar = f"This would be held-out test {attempt}. To pass it, a change must fix at least {fixes} cases"
    if heldout < fixes:
        return f"{bar}, so there are too few cases to prove anything. The search still runs, and can end in a review."
    smallest = f"{bar} ({fixes / heldout * 100:.0f} points), and more if it breaks any."
    if heldout >= modest:
        return smallest
    return f"{smallest} A 10-point gain needs about {modest} held-out cases; with fewer, expect a review."


def _unmeasured(runs: int, budget: Budget) -> str:
    return (
        f"Expect about {counted(runs, 'run')} of your function. None of its model calls has been captured yet, so "
        f"their number and cost are unknown. Each that is captured counts against the budget of "
        f"{counted(int(budget.max_calls), 'call')}. `asi eval` on a few cases measures them."
    )


def _what_the_budget_buys(budget: Budget, fewest: int, needed: float) -> str:
    limit = f"The budget of {counted(int(budget.max_calls), 'call')}"
    if budget.max_calls < fewest:
        return f"{limit} is too small: even the clearest gain takes {fewest}. Raise `max_calls=`."
    if budget.max_calls < needed:
        return f"{limit} allows only a short search, and can prove only a large gain."
    return f"{limit} covers that."
