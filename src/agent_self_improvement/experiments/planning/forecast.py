"""What a job's model calls are likely to cost. It goes by measured tokens once there are any."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.llm import Endpoint, ModelCatalog
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.trajectory import ModelCall
from agent_self_improvement.evals.dataset import Dataset
from agent_self_improvement.runtime.toolbox import Toolbox
from agent_self_improvement.text.formatting import estimate_tokens

RUNS_MEASURED, CASES_READ = 20, 100
TYPICAL_EXAMPLES = 4
TYPICAL_REASONING_TOKENS = 1000
TYPICAL_TURNS, USERS_BRIEF_TOKENS, USERS_MESSAGE_TOKENS = 6, 150, 50
JUDGES_BRIEF_TOKENS, VERDICT_TOKENS = 400, 100
WRITING_PROPOSERS = {"reflection", "descriptions", "workings", "gepa"}
TYPICAL_WRITER_CALLS, RUNS_A_WRITER_READS, MOST_WRITER_TOKENS = 6, 12, 24_000
WRITERS_BRIEF_TOKENS, EDITS_TOKENS, WRITERS_REASONING_TOKENS = 1000, 600, 4000


@dataclass(frozen=True)
class Cost:
    calls: float = 0
    usd: float | None = 0
    """None if any of the calls has no known price."""

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.calls + other.calls, None if self.usd is None or other.usd is None else self.usd + other.usd)

    def __mul__(self, times: float) -> "Cost":
        return Cost(self.calls * times, self.usd and self.usd * times) if times else Cost()


@dataclass(frozen=True)
class CostForecast:
    settings: Settings
    catalog: ModelCatalog
    toolbox: Toolbox
    baseline: Blueprint
    cases: Dataset

    @cached_property
    def endpoint(self) -> Endpoint:
        return self.catalog.describe(self.baseline.settings.model or self.settings.model)

    @cached_property
    def measured(self) -> list[Usage]:
        """Of learn cases that were evaluated, and of the latest runs, where today's model made the calls."""
        with self.cases.evaluator.store.read() as uow:
            evaluations = uow.results.of_cases([case.id for case in self.cases.learn_sample[:RUNS_MEASURED]])
            runs = [run for each in uow.runs.latest_served(RUNS_MEASURED) if (run := uow.runs.get(each.id))]
        if any(case.is_conversation for case in self.cases.learn_sample):
            runs = []  # A live run is only one turn.
        trajectories = [*(it.trajectory for it in evaluations if it.trajectory), *(run.trajectory for run in runs)]
        costs = (sum(map(self._usage, each.model_calls), Usage()) for each in trajectories)
        return [cost for cost in costs if cost.calls]

    @property
    def guesses_reasoning(self) -> bool:
        is_unmeasured = not (self.measured or self.settings.is_wrapped)
        return is_unmeasured and self.endpoint.traits.reasons(self.baseline.settings.reasoning_effort)

    @cached_property
    def answering(self) -> Cost:
        """For one case."""
        total, runs = sum(self.measured, Usage()), len(self.measured)
        calls = total.calls / runs if runs else self._guessed_calls
        if self.settings.is_wrapped:
            return Cost(calls, total.usd / runs if runs and total.usd is not None else None)
        price = self.endpoint.price
        if price is None or not self.cases.learn_sample:
            return Cost(calls, None)
        # Candidates add examples, which the runs that were measured may not have had.
        prompt = self._fixed_tokens + self._asked + TYPICAL_EXAMPLES * (self._asked + self._answered)
        if not runs:
            return (
                _one_call(self.endpoint, prompt, self._answered + TYPICAL_REASONING_TOKENS * self.guesses_reasoning)
                * calls
            )
        read, written = total.input_tokens / total.calls, total.output_tokens / total.calls
        full_price = total.calls * price(round(read), round(written))
        share_paid = total.usd / full_price if total.usd and full_price else 1  # Under 1 where a prompt was cached.
        return Cost(calls, calls * share_paid * price(round(max(read, prompt)), round(written)))

    @property
    def simulating(self) -> Cost:
        """The simulated user's part of one case."""
        sample = self.cases.learn_sample
        if not (played := sum(bool(case.scenario) for case in sample)):
            return Cost()
        user = self.catalog.describe(self.settings.user_model or self.settings.model)
        read = USERS_BRIEF_TOKENS + self._asked + TYPICAL_TURNS * USERS_MESSAGE_TOKENS
        written = USERS_MESSAGE_TOKENS + TYPICAL_REASONING_TOKENS * user.traits.reasons(None)
        return _one_call(user, read, written) * (TYPICAL_TURNS * played / len(sample))

    @property
    def judging(self) -> Cost:
        """For one case."""
        calls = 2 if self.cases.has_open_cases else int(self.settings.scorer == "judge")
        if not calls:
            return Cost()
        judge = self.catalog.describe(self.settings.judge_model or self.settings.model)
        written = VERDICT_TOKENS + TYPICAL_REASONING_TOKENS * judge.traits.reasons(None)
        return _one_call(judge, JUDGES_BRIEF_TOKENS + self._asked + 2 * self._answered, written) * calls

    @property
    def writing(self) -> Cost:
        """For the whole search. The writer reads the agent's texts and some whole runs in each call."""
        if self.settings.proposers is not None and WRITING_PROPOSERS.isdisjoint(self.settings.proposers):
            return Cost()
        writer = self.catalog.describe(self.settings.proposer_model or self.settings.model)
        run = self._asked + 2 * self._answered
        if self.measured:  # A run's last prompt holds all of it, and is about twice its average one.
            average = fmean(each.input_tokens / each.calls for each in self.measured)
            run = max(run, 2 * (average - self._fixed_tokens))
        read = WRITERS_BRIEF_TOKENS + self._fixed_tokens + RUNS_A_WRITER_READS * run
        written = EDITS_TOKENS + WRITERS_REASONING_TOKENS * writer.traits.reasons(None)
        room = min(writer.context_tokens or MOST_WRITER_TOKENS, MOST_WRITER_TOKENS)
        return _one_call(writer, min(read, room), written) * TYPICAL_WRITER_CALLS

    @property
    def least_reserved(self) -> float:
        """The least that one of the agent's calls reserves for its reply."""
        settings, price = self.baseline.settings, self.endpoint.price
        if price is None or self.settings.is_wrapped:
            return 0
        return price(0, settings.max_output_tokens or self.endpoint.least_limit(settings.reasoning_effort))

    @property
    def _guessed_calls(self) -> float:
        turns = [len(it.follow_ups) + (TYPICAL_TURNS if it.scenario else 1) for it in self.cases.learn_sample]
        return (2 if self.baseline.tools else 1) * len(self.baseline.workflow.steps) * fmean(turns or [1])

    def _usage(self, call: ModelCall) -> Usage:
        own = (self.endpoint.model, self.baseline.settings.first_model)
        is_todays = call.captured if self.settings.is_wrapped else call.model in own
        return call.usage if is_todays else Usage()

    @cached_property
    def _fixed_tokens(self) -> int:
        tools = self.toolbox.permitted(self.baseline).values()
        return estimate_tokens(self.baseline.prompt) + sum(estimate_tokens(it.spec.model_dump_json()) for it in tools)

    @cached_property
    def _asked(self) -> float:
        return _mean_tokens([case.asked for case in self.cases.learn_sample[:CASES_READ]])

    @cached_property
    def _answered(self) -> float:
        return _mean_tokens([case.wanted for case in self.cases.learn_sample[:CASES_READ]])


def _mean_tokens(texts: Sequence[str]) -> float:
    return fmean(map(estimate_tokens, texts)) if texts else 0


def _one_call(endpoint: Endpoint, read: float, written: float) -> Cost:
    return Cost(1, endpoint.price(round(read), round(written)) if endpoint.price else None)
