"""What comes before a job spends anything: saying what will really run, and failing early if it cannot finish."""

from collections.abc import Collection
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import Blueprint
from agent_self_improvement.contracts.jobs import Job
from agent_self_improvement.contracts.llm import ModelCatalog
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.runtime.toolbox import Toolbox


@dataclass(frozen=True)
class Preflight:
    settings: Settings
    catalog: ModelCatalog
    toolbox: Toolbox
    environment_tools: Collection[str] = ()

    def announce_tools(self, blueprint: Blueprint, job: Job) -> None:
        if self.settings.command:
            job.announce(
                f"{self.settings.command} will run with your permissions, in a copy of the folder for each case."
            )
        elif self.settings.is_wrapped:
            job.announce(
                f"{self.settings.entry} will really run, for each case. Of its side effects, only those marked with "
                "@tool or guarded by in_experiment() are held back."
            )
        self.announce_real_tools(blueprint, job)
        policy = self.toolbox.permission_policy
        usable = policy.usable(blueprint)
        if lacking := [name for name in self.environment_tools if name in policy.given and name not in usable]:
            job.announce(
                f"This version was not given the environment's {', '.join(lacking)}. "
                f"Propose `settings={{'tools': {','.join([*usable, *lacking])!r}}}`."
            )

    def announce_real_tools(self, blueprint: Blueprint, job: Job) -> None:
        """Those that no environment stands in for."""
        if notice := self.toolbox.notice(blueprint, self.environment_tools):
            job.announce(notice)

    def connect_models(self, blueprint: Blueprint, *others: str | None) -> None:
        """A missing key or model shows now, not after half the budget. Any download happens now too."""
        judge = self.settings.judge_model if self.settings.scorer == "judge" else None
        own = None if self.settings.is_wrapped else blueprint.settings.model or self.settings.model
        for model in dict.fromkeys(
            filter(None, (own, blueprint.settings.first_model, judge, self.settings.user_model, *others))
        ):
            self.catalog.connect(model)
