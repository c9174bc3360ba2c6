"""An example plugin, for agents that talk too much. `pyproject.toml` registers its four parts."""

from agent_self_improvement.contracts.artifacts import ChangeSet
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.evaluation import Score, Scorer, ScoringContext
from agent_self_improvement.contracts.improvement import Dossier, Draft, GateResult, Workbench
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.profiles import DEFAULT

SPARE_WORDS = 2
LONGEST_PROMPT = 4000

TERSE = DEFAULT.model_copy(update={"gates": ("short_prompt",)})


class BriefAndRight(Scorer):
    async def score(self, case: Case, run: Run, context: ScoringContext) -> Score:
        if case.expected_text.casefold() not in run.output.casefold():
            return Score(value=0, reason="The reply lacks the answer.")
        if len(run.output.split()) > len(case.expected_text.split()) + SPARE_WORDS:
            return Score(value=0.3, reason="The reply is right, and too long.")
        return Score(value=1)


class BrevityProposer:
    async def propose(self, workbench: Workbench) -> list[Draft]:
        if not workbench.showable_cases:
            return []
        words = max(len(case.expected_text.split()) for case in workbench.showable_cases)
        rules = [rule.text for rule in workbench.blueprint.rules_of(None).values()]
        changes = workbench.blueprint.with_rules([*rules, f"Use at most {words + SPARE_WORDS} words."])
        return [Draft(change=ChangeSet(changes=changes), rationale="Ask for answers as short as the expected ones.")]


class ShortPromptGate:
    def check(self, dossier: Dossier) -> GateResult:
        size = len(dossier.candidate.prompt)
        outcome = "fail" if size > LONGEST_PROMPT else "pass"
        return GateResult(gate="short prompt", outcome=outcome, reason=f"It has {size} of {LONGEST_PROMPT} characters.")
