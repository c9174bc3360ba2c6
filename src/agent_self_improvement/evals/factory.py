"""Reading cases, and scoring runs against them."""

from collections.abc import Collection
from dataclasses import dataclass
from inspect import isclass
from pathlib import Path
from typing import cast

from agent_self_improvement.contracts.components.commands import COMMAND_SCORER
from agent_self_improvement.contracts.components.factories import PluginRegistry, UserCode
from agent_self_improvement.contracts.components.judging import LlmJudge
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import CaseReader, Scorer, TestRunner
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.evals.formats.case_files import FileCaseReader
from agent_self_improvement.evals.judging.rubric_judge import RubricJudge
from agent_self_improvement.evals.scorers.any_answer import ONE_ANSWER_AT_A_TIME, AnyAnswer
from agent_self_improvement.evals.scorers.checks import WithChecks
from agent_self_improvement.evals.scorers.command import CommandScorer
from agent_self_improvement.evals.scorers.function import FunctionScorer
from agent_self_improvement.evals.scorers.pytest_runner import PytestRunner
from agent_self_improvement.evals.scorers.requirements import WithRequirements


@dataclass(frozen=True)
class ScorerFactory:
    plugins: PluginRegistry

    def create_scorer(self, name: str, code: UserCode) -> Scorer:
        if name.startswith(COMMAND_SCORER):
            if not (command := name.removeprefix(COMMAND_SCORER).strip()):
                raise InputError("The scorer names no command. Write it as command:CMD, such as command:./check.sh.")
            return WithRequirements(WithChecks(CommandScorer(command)))
        found = self.plugins.load("scorers", name)
        fingerprint = code.fingerprint([name]) if ":" in name else ""
        if not isclass(found):
            return WithRequirements(WithChecks(FunctionScorer(name, found, fingerprint)))
        scorer = cast(Scorer, found())
        scorer = AnyAnswer(scorer, name) if name in ONE_ANSWER_AT_A_TIME else scorer
        return WithRequirements(WithChecks(scorer, fingerprint))

    def create_judge(self) -> LlmJudge:
        return RubricJudge()

    def create_case_reader(self) -> CaseReader:
        return FileCaseReader()

    def create_test_runner(self, folder: Path, settings: Settings, secrets: Collection[str]) -> TestRunner:
        return PytestRunner(folder, settings.limits.test_seconds, secrets)
