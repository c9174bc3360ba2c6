"""What every prompt composer and validator must do."""

import pytest

from agent_self_improvement.contracts.components.context import ContextPack
from agent_self_improvement.contracts.components.prompts import PromptComposer, PromptValidator
from agent_self_improvement.contracts.errors import AgentFailure, InputError
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.testing import call, samples


class PromptComposerContract:
    """Needs `composer`."""

    def test_instructions_come_first_and_the_input_last_and_verbatim(self, composer: PromptComposer) -> None:
        text = "  {{ name }} {% if %} "
        pack = ContextPack((samples.case("An example", "Its answer"),), (Message(role="user", text="Earlier"),))
        message = composer.user_message(samples.blueprint(), text, {"name": "Ann"})
        first, *middle, last = composer.compose(samples.blueprint("Help {{ name }}."), pack, message, {"name": "Ann"})
        assert (first.role, last.role, last.text) == ("system", "user", text)
        assert first.text.startswith("Help Ann.")
        assert [turn.text for turn in middle] == ["An example", "Its answer", "Earlier"]

    def test_any_text_is_a_backstory(self, composer: PromptComposer) -> None:
        blueprint = samples.blueprint('{% oops {# {{"a": 1}} {{ 7*7 }} {{ unset }}')
        assert composer.compose(blueprint, ContextPack(), "Hi", {})[0].text == blueprint.prompt

    def test_a_placeholder_with_no_value_is_reported_and_json_is_not(self, composer: PromptComposer) -> None:
        blueprint = samples.blueprint('{% oops {# {{"a": 1}} {{ given }} {{ unset }}')
        assert composer.unfilled(blueprint, {"given": "yes"}) == ["unset"]

    def test_an_examples_tool_call_is_native_and_answered(self, composer: PromptComposer) -> None:
        example = samples.case("Refund 7", None, expected_calls=(call("refund", order=7),))
        _, _, asked, answered, _ = composer.compose(samples.blueprint(), ContextPack((example,)), "Hi", {})
        assert [(each.name, each.arguments) for each in asked.calls] == [("refund", {"order": 7})]
        assert answered.answers == asked.calls[0]

    @pytest.mark.parametrize("template", ["{{ missing }}", "{{ ''.__class__.__mro__ }}"])
    def test_a_template_that_cannot_be_filled_fails_the_run(self, composer: PromptComposer, template: str) -> None:
        with pytest.raises(AgentFailure):
            composer.render(template, {})


class PromptValidatorContract:
    """Needs `validator`, set to forbid "free money" and to require the section "Tone"."""

    def test_finds_a_secret_without_repeating_it(self, validator: PromptValidator) -> None:
        key = "AKIA" + "Q7" * 8
        found = validator.secrets_in(f"Use {key} to log in.")
        assert found
        assert key not in " ".join(found)
        assert validator.secrets_in("Order 9f86d081884c7d659a2feaa0c55ad015 is task-based.") == []

    def test_finds_forbidden_text_however_it_is_spaced(self, validator: PromptValidator) -> None:
        assert validator.forbidden_in("Offer FREE\n  money.") == ["free money"]
        assert validator.forbidden_in("Money is not free.") == []

    def test_names_lost_sections_and_variables(self, validator: PromptValidator) -> None:
        baseline = samples.blueprint("Help {{ name }}.\n## Tone\nWarm.")
        lost = " ".join(validator.losses(baseline, samples.blueprint("Help.")))
        assert "Tone" in lost
        assert "name" in lost
        assert validator.losses(baseline, samples.blueprint("# tone\nCool, {{name}}.")) == []

    def test_refuses_a_template_that_does_not_parse(self, validator: PromptValidator) -> None:
        with pytest.raises(InputError):
            validator.check_template("{% if %}")
