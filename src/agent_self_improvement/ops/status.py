"""The agent's current status, with advice on what to do next."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import Blueprint, Rule
from agent_self_improvement.contracts.components.engine import Processes
from agent_self_improvement.contracts.components.persistence import Store, UnitOfWork
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.jobs import Lease
from agent_self_improvement.contracts.proposals import Proposal
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.stored.memory import SHARED
from agent_self_improvement.evals.judging.rubric import RubricFile
from agent_self_improvement.experiments.alpha_budget import AlphaBudget
from agent_self_improvement.experiments.rubric import has_enough_ratings
from agent_self_improvement.feedback.trends import IMPORTED, Trend, Trends
from agent_self_improvement.insights.tracker import largest_open
from agent_self_improvement.prompts.locks import Locks
from agent_self_improvement.proposals.ab_tests.trials import live_news
from agent_self_improvement.proposals.job_leases import Leases
from agent_self_improvement.reports.webhook import outbox
from agent_self_improvement.runtime.durability.leases import is_held
from agent_self_improvement.runtime.limits.breakers import Breakers
from agent_self_improvement.text.formatting import counted
from agent_self_improvement.tools.permissions import PermissionPolicy
from agent_self_improvement.versions.blueprints import Blueprints
from agent_self_improvement.versions.prompt_files import PromptFiles

MOST_COUNTED = 1000
RUNS_AT_A_GLANCE = 200
LOOK_FOR_A_GAIN = "Look for a gain: `asi improve`."
GET_CASES = "Add cases: `asi cases add FILE`. Or turn past runs into cases: `asi label`."


class Status(Record):
    version: int
    proven: bool
    model: str
    scorer: str
    tools: tuple[str, ...]
    learn_cases: int
    heldout_cases: int
    failed_tries: int
    waiting: tuple[str, ...]
    unproposed_edits: bool
    doing: Trend | None
    """How the active version did among the latest runs. If it has none, how the imported runs did."""
    imported: Trend | None
    shared_facts: int
    rules: int
    examples: int
    running: tuple[Lease, ...]
    """The jobs that may change the agent, in any process."""
    live: tuple[str, ...]
    """News of the trial and the watch."""
    next_steps: tuple[str, ...]


@dataclass(frozen=True)
class StatusBoard:
    store: Store
    settings: Settings
    blueprints: Blueprints
    files: PromptFiles
    permission_policy: Callable[[], PermissionPolicy]
    """It imports the environment, which may fail."""
    breakers: Breakers
    processes: Processes
    rubric: RubricFile

    def read(self) -> Status:
        with self.store.read() as uow:
            active, counts, proposals = (self.blueprints.active_in(uow), uow.cases.counts(), uow.proposals.all())
            live = tuple(live_news(uow, is_watching=self.settings.watch))
            running = Leases(self.store, self.processes).running_in(uow)
            shared_facts = uow.memory.count(SHARED)
            is_rated = not counts["learn"] and has_enough_ratings(uow)
            about_runs = [*_advice_on_runs(uow, has_cases=bool(counts["learn"]))]
        trends = {trend.name: trend for trend in Trends(self.store).by_version(RUNS_AT_A_GLANCE)}
        edited = self.files.edited()
        waiting = [proposal.id for proposal in proposals if proposal.status == "review"]
        current = [each.id for each in proposals if each.id in waiting and each.base == active.id]
        being_picked = {each.id for each in proposals if _has_picks_to_make(each)}
        steps = [
            f"Carry on with your blind picks: `asi label {each}`."
            if each in being_picked
            else f"Decide on {each}: `asi report {each}`, then `asi approve {each}` or `asi reject {each}`."
            for each in current
        ]
        steps += [
            f"{each} was filed on an earlier version: `asi reject {each}`, or `asi approve {each}` tests it again."
            for each in waiting
            if each not in current
        ]
        steps += [*self._runs_in_need(), *about_runs]
        steps += self._files_in_need(active, edited)
        for name in Locks(self.settings.gates.locked_sections).unmatched(active.prompt):
            steps.append(f"The lock on {name!r} matches no heading. Add that section, or mend gates.locked_sections.")
        try:
            tools = (policy := self.permission_policy()).usable(active)
            steps += self._tools_in_need(policy, tools)
        except InputError as error:
            tools = [*active.tools]
            steps.insert(0, str(error))
        if trouble := self._rubric_in_need():
            steps.append(trouble)
        elif not running and any(proposal.needs_testing for proposal in proposals):
            steps.append("A proposal waits for its test: `asi improve` runs it.")
        elif not (current or running):
            steps.append(LOOK_FOR_A_GAIN if counts["learn"] or self.rubric.text or is_rated else GET_CASES)
        return Status(
            version=active.number or 0,
            proven=bool(active.version and active.version.proven),
            model=active.settings.model or self.settings.model,
            scorer=self.settings.scorer,
            tools=tuple(tools),
            learn_cases=counts["learn"],
            heldout_cases=counts["heldout"] + counts["waiting"],
            failed_tries=AlphaBudget(self.store).next_attempt() - 1,
            waiting=tuple(waiting),
            unproposed_edits=bool(edited),
            doing=trends.get(str(active.number), trends.get(IMPORTED)),
            imported=trends.get(IMPORTED),
            shared_facts=shared_facts,
            rules=len(active.named(Rule)),
            examples=len(active.examples),
            running=tuple(running),
            live=live,
            next_steps=tuple(steps),
        )

    def _files_in_need(self, active: Blueprint, edited: list[str]) -> Iterator[str]:
        if edited:
            yield f"The edits to {', '.join(edited)} are not in use. Test them with `agent.propose()`."
        if unused := [path for path in self.files.differing(active) if path not in edited]:
            yield f"The text of {', '.join(unused)} is not the active version's. `agent.restore()` writes that back."
        if not (self.files.backstory.is_in_use or self.files.backstory.has_unproposed_edits):
            yield "backstory.md holds a proposed text that is not in use. Delete it to get the active one back."

    def _rubric_in_need(self) -> str | None:
        try:
            is_draft = self.rubric.is_draft
        except InputError as error:
            return str(error)
        return "rubric.md is a draft. Read it, edit it, then `asi rubric confirm`." if is_draft else None

    def _runs_in_need(self) -> Iterator[str]:
        yield from (str(reading) for reading in self.breakers.list() if reading.open_until)
        with self.store.read() as uow:
            questions = [question for question in uow.questions.all(status="open") if not question.proposal_id]
            held, undelivered = uow.memory.held(), outbox.trouble(uow)
            paused, queued, running = (uow.runs.roots(each, MOST_COUNTED) for each in ("paused", "queued", "running"))
        if undelivered:
            yield undelivered
        if held:
            yield f"Approve or forget {counted(len(held), 'shared fact')}. See `agent.memory.held()`."
        if questions:
            yield f"Answer {counted(len(questions), 'question')}: `asi questions`."
        orphans = [run_id for run_id, state in running.items() if not is_held(state, self.processes)]
        for state, runs in {"paused": [*paused], "queued": [*queued], "left by a dead process": orphans}.items():
            if runs:
                worker = "" if state == "paused" else ", or `asi worker`"
                yield f"{counted(len(runs), 'run')} {state}: `asi runs resume {runs[0]}`{worker}."

    def _tools_in_need(self, policy: PermissionPolicy, usable: list[str]) -> Iterator[str]:
        if lacking := [name for name in policy.given if name not in usable]:
            everything = ",".join([*usable, *lacking])
            yield f"asi.toml allows tools that this version lacks. Propose `settings={{'tools': {everything!r}}}`."
        if "http_request" in usable and not self.settings.http.allow:
            yield "http_request can reach no host. List some as `allow` under [http] in asi.toml."


def _has_picks_to_make(proposal: Proposal) -> bool:
    """A few pairs may be left over from a test that was decided."""
    experiment = proposal.experiment
    is_decided = experiment is not None and experiment.conclusion == "proven"
    return not is_decided and any(pick.is_waiting for pick in proposal.picks)


def _advice_on_runs(uow: UnitOfWork, *, has_cases: bool) -> Iterator[str]:
    if switch := uow.spans.latest_advice():
        yield f"Traces are arriving with no messages, so they make no runs. {switch}"
    if insight := largest_open(uow):
        where = counted(insight.count, "conversation")
        yield f"Fix what goes wrong most, in {where}: run `asi improve` with `insight='{insight.id}'`."
    elif not has_cases and uow.runs.latest_imported(1) and not uow.insights.last():
        yield "See what goes wrong most: `asi insights`."
