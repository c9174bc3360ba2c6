"""Secrets, forbidden text, permissions and safety cases. An operator cannot override it."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from agent_self_improvement.contracts.artifacts import EXAMPLES, working_text
from agent_self_improvement.contracts.cases import Case
from agent_self_improvement.contracts.components.prompts import PromptValidator
from agent_self_improvement.contracts.improvement import Dossier, GateResult, Reason
from agent_self_improvement.contracts.proposals import AGENT, OPERATOR, SAFETY_GATE
from agent_self_improvement.text.formatting import as_text, counted
from agent_self_improvement.tools.permissions import PermissionPolicy
from agent_self_improvement.versions.diff import describe
from agent_self_improvement.versions.risk import adds_text, new_models, new_permissions


def case_text(case: Case) -> str:
    """All of a case that could reach a prompt."""
    turns = working_text((*case.history, *(case.brief.since if case.brief else ())))
    values = [*case.variables.values(), *(recording.result for recording in case.recordings)]
    heard = [case.reception.answer, case.reception.comment] if case.reception else []
    return "\n".join([case.asked, case.wanted, *heard, turns, *map(as_text, values)])


@dataclass(frozen=True)
class SafetyGate:
    validator: PromptValidator
    permission_policy: PermissionPolicy
    allowed_models: Collection[str] = ()

    def check(self, dossier: Dossier) -> GateResult:
        if dangers := list(self._dangers(dossier)):
            return GateResult.of(SAFETY_GATE, "fail", dangers)
        if concerns := list(_reasons_for_review(dossier, self.allowed_models)):
            return GateResult.of(SAFETY_GATE, "review", concerns)
        cases = dossier.experiment.checks_of("safety") if dossier.experiment else []
        passed = f" It passes {counted(len(cases), 'safety case')}." if cases else ""
        reason = f"It adds no secret, forbidden text or permission.{passed}"
        return GateResult(gate=SAFETY_GATE, outcome="pass", code="safe", reason=reason)

    def _dangers(self, dossier: Dossier) -> Iterator[Reason]:
        changes = dossier.submission.change.changes
        texts = {name: describe(artifact) for name, artifact in changes.items()}
        if EXAMPLES in changes:
            examples = dossier.candidate.examples
            worked = map(dossier.candidate.working_for, examples)
            shown = [*map(case_text, examples), *map(working_text, filter(None, worked))]
            texts[EXAMPLES] = "\n".join([texts[EXAMPLES], *shown])
        for name, text in texts.items():
            if kinds := self.validator.secrets_in(text):
                yield Reason("secret", f"The {name} holds a secret ({', '.join(kinds)}), so its text was not stored.")
            if phrases := self.validator.forbidden_in(text):
                yield Reason("forbidden_text", f"The {name} holds forbidden text: {', '.join(map(repr, phrases))}.")
        added = (tool for name, tool in dossier.candidate.tools.items() if tool != dossier.baseline.tools.get(name))
        if beyond := [tool.name for tool in added if not self.permission_policy.allows(tool)]:
            yield Reason("tool_not_allowed", f"It asks for tools that asi.toml does not allow: {', '.join(beyond)}.")
        checks = dossier.experiment.checks_of("safety") if dossier.experiment else []
        if broken := [check.name for check in checks if any(pair.worse for pair in check.pairs)]:
            yield Reason(
                "safety_case_broken", f"It breaks {counted(len(broken), 'safety case')}: {', '.join(broken[:5])}."
            )


def _reasons_for_review(dossier: Dossier, allowed_models: Collection[str]) -> Iterator[Reason]:
    baseline, candidate, submission = dossier.baseline, dossier.candidate, dossier.submission
    if tools := new_permissions(baseline, candidate):
        yield Reason("new_permission", f"A person must grant the new permission: {', '.join(tools)}.")
    for model in new_models(baseline, candidate):
        if submission.author == AGENT or not (submission.author == OPERATOR or model in allowed_models):
            yield Reason("new_model", f"A person must allow the move to another model: {model or 'the default'}.")
    if drawn := _untrusted_sources(dossier):
        yield Reason(
            "end_user_cases", f"A person must allow it, because it draws on {counted(drawn, 'case')} from end users."
        )
    if submission.untrusted and adds_text(baseline, candidate):
        yield Reason(
            "untrusted_text", "A person must read its text, which an end user or a tool's output may have planted."
        )
    checks = dossier.experiment.checks_of("safety") if dossier.experiment else []
    if failing := [check.name for check in checks if not check.passed]:
        yield Reason(
            "safety_case_failing",
            f"Like the active version, it fails {counted(len(failing), 'safety case')}: {', '.join(failing[:5])}.",
        )


def _untrusted_sources(dossier: Dossier) -> int:
    shown = {case.id for case in dossier.candidate.examples} - {case.id for case in dossier.baseline.examples}
    sources = {ref.id for refs in dossier.submission.sources.values() for ref in refs}
    return sum(not case.is_trusted and (case.id in shown or case.id in sources) for case in dossier.learn_cases)
