"""Reading cases, and scoring runs against them."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.evaluation import CaseReader, Scorer, TestRunner
from agent_self_improvement.contracts.factories import PluginRegistry, UserCode
from agent_self_improvement.contracts.judging import Judge
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.contracts.transcripts import TranscriptReader
from agent_self_improvement.evals.formats.case_files import FileCaseReader
from agent_self_improvement.evals.formats.transcripts.reader import FileTranscriptReader
from agent_self_improvement.evals.judging.rubric_judge import RubricJudge
from agent_self_improvement.evals.scorers.any_answer import ONE_ANSWER_AT_A_TIME, AnyAnswer
from agent_self_improvement.evals.scorers.checks import WithChecks
from agent_self_improvement.evals.scorers.function import FunctionScorer
from agent_self_improvement.evals.scorers.pytest_runner import PytestRunner


@dataclass(frozen=True)
class ScorerFactory:
    plugins: PluginRegistry

    def create_scorer(self, name: str, code: UserCode) -> Scorer:
        if ":" in name:
            return WithChecks(FunctionScorer(name, code.load(name), code.fingerprint([name])))
        try:
            scorer: type[Scorer] = self.plugins.load("scorers", name)
        except InputError as error:
            raise InputError(f"{error} Or name your own as module:function.") from None
        return WithChecks(AnyAnswer(scorer(), name) if name in ONE_ANSWER_AT_A_TIME else scorer())

    def create_judge(self) -> Judge:
        return RubricJudge()

    def create_case_reader(self) -> CaseReader:
        return FileCaseReader()

    def create_transcript_reader(self) -> TranscriptReader:
        return FileTranscriptReader()

    def create_test_runner(self, folder: Path, settings: Settings, secrets: Collection[str]) -> TestRunner:
        return PytestRunner(folder, settings.limits.test_seconds, secrets)
