"""`read_backstory` and `write_backstory`. Writing only files a proposal."""

from dataclasses import dataclass

from agent_self_improvement.agent_tools.proposals import AgentProposals
from agent_self_improvement.contracts.artifacts import Artifact, Blueprint, Rule
from agent_self_improvement.contracts.components.workflow import MAX_CHARACTERS
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.proposals import OPERATOR
from agent_self_improvement.contracts.tools import RunContext, tool
from agent_self_improvement.prompts.locks import Locks
from agent_self_improvement.prompts.section_edits import with_rules_last, with_section
from agent_self_improvement.prompts.sections import sections_of
from agent_self_improvement.text.personal import REDACTED, without_personal_details
from agent_self_improvement.versions.backstory import changes_for
from agent_self_improvement.versions.history import Versions

REDACTION_NOTE = f"Personal details were replaced by {REDACTED}: every user's run reads your backstory."


@dataclass(frozen=True)
class BackstoryTools:
    _versions: Versions
    _proposals: AgentProposals
    _locks: Locks

    @tool(read_only=True)
    def read_backstory(self, context: RunContext) -> dict[str, object]:
        """Read your backstory: its whole text, its sections and which are locked, and the rules that you learned."""
        blueprint = context.host.blueprint
        locked = set(self._locks.covering(blueprint.backstory_with_rules))
        return {
            "text": blueprint.backstory_with_rules,
            "sections": [
                {"heading": section.title, "level": section.level, "locked": section in locked}
                for section in sections_of(blueprint.backstory_with_rules)
            ],
            "learned_rules": self._rules(blueprint, context),
        }

    @tool(idempotent=True)
    async def write_backstory(
        self, content: str, reason: str, context: RunContext, section: str = ""
    ) -> dict[str, object]:
        """Propose a new backstory, and get its status. Nothing changes until it is tested or approved.

        Call read_backstory first. Keep each locked section word for word. Write general lessons, with no user's
        words or details. Put all of a change into one call: two proposals do not add up.

        Args:
            content: The whole new backstory: what you leave out is dropped. With `section`, only that section's text.
            reason: What went wrong and how this helps, for the person who decides.
            section: The heading of one section to replace, subsections and all, or to add. The rest is kept.
        """
        is_whole, pinned = not section.strip(), context.host.blueprint
        # A whole text is based on the version that this run read. Against a newer one, it would revert its changes.
        baseline = pinned if is_whole and pinned.version else self._versions.get()
        is_untrusted = context.host.has_heard_outsiders
        changes, was_redacted = backstory_changes(baseline, content, section, redact=is_untrusted)
        reason = without_personal_details(reason, keep=baseline.backstory_with_rules) if is_untrusted else reason
        return self._proposals.file(changes, reason, baseline, context) | (
            {"note": REDACTION_NOTE} if was_redacted else {}
        )

    def _rules(self, blueprint: Blueprint, context: RunContext) -> list[dict[str, object]]:
        """Omits each rule's effect, which is a held-out score. An experiment sees only its version's rules."""
        if context.in_experiment:
            return [{"text": rule.text} for rule in blueprint.named(Rule).values()]
        return [
            {"text": rule.text, "author": rule.author or OPERATOR, "source_cases": len(rule.sources)}
            for rule in self._versions.rule_origins(blueprint)
        ]


def backstory_changes(
    baseline: Blueprint, content: str, section: str, *, redact: bool
) -> tuple[dict[str, Artifact | None], bool]:
    """The changes that a model's new text makes, and whether personal details were taken out of it."""
    if len(content) + len(section) > MAX_CHARACTERS:
        raise InputError(f"The content is over {MAX_CHARACTERS:,} characters. Shorten it, or send one `section`.")
    written = with_section(baseline.backstory_with_rules, section, content) if section.strip() else content
    text = without_personal_details(written, keep=baseline.backstory_with_rules) if redact else written
    return changes_for(with_rules_last(text, baseline), baseline), text != written
