import pytest

from agent_self_improvement.composition_root import create_runtime_family
from agent_self_improvement.contracts.artifacts import Template
from agent_self_improvement.contracts.components.context import ContextPack, ContextQuery
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.testing import samples
from agent_self_improvement.testing.suites import (
    ContextSelectorContract,
    PromptComposerContract,
    PromptValidatorContract,
)
from agent_self_improvement.testing.suites.context import HISTORY, NEAREST

FAMILY = create_runtime_family("default")


class TestComposer(PromptComposerContract):
    @pytest.fixture
    def composer(self):
        return FAMILY.prompt_factory.create_composer()

    def test_examples_go_through_the_template_with_their_own_variables(self, composer):
        blueprint = samples.blueprint(template=Template(text="[{{ plan }}] {{ input }}"))
        pack = ContextPack((samples.case("Old", variables={"plan": "free"}), samples.case("Lacks a plan")))
        message = composer.user_message(blueprint, "New", {"plan": "pro"})
        assert [turn.text for turn in composer.compose(blueprint, pack, message, {})[1:]] == [
            "[free] Old",
            "yes",
            "[pro] New",
        ]

    def test_a_variables_value_is_not_itself_a_template(self, composer):
        (system, _) = composer.compose(
            samples.blueprint("{{ a }}"), ContextPack(), "Hi", {"a": "{{ b }} \\1", "b": "x"}
        )
        assert system.text == "{{ b }} \\1"


class TestValidator(PromptValidatorContract):
    @pytest.fixture
    def validator(self):
        settings = Settings(model="a:b", gates={"forbidden": ["free money"], "required_sections": ["Tone"]})
        return FAMILY.prompt_factory.create_validator(settings, ["our-own-key-123"])

    @pytest.mark.parametrize(
        "secret",
        [
            "sk-ant-api03-" + "a1" * 20,
            "sk-proj-" + "Zz9" * 12,
            "AIza" + "x" * 35,
            "ghp_" + "b2" * 18,
            "our-own-key-123",
        ],
    )
    def test_knows_the_providers_keys(self, validator, secret):
        assert validator.secrets_in(f"key={secret}.")

    def test_a_template_must_keep_the_input(self, validator):
        lost = validator.losses(samples.blueprint(), samples.blueprint(template=Template(text="Hello")))
        assert lost == ["the template variable {{ input }}"]


class TestSelector(ContextSelectorContract):
    @pytest.fixture
    def selector(self):
        return FAMILY.context_factory.create_selector(embedder=None)

    def test_the_best_example_goes_last(self, selector):
        assert selector.select(ContextQuery(NEAREST, "I lost my card", (), 1000)).examples[-1].input == "I lost my card"

    def test_a_long_conversation_leaves_room_for_examples(self, selector):
        pack = selector.select(ContextQuery(NEAREST, "lost card", HISTORY, 100))
        assert len(pack.examples) == 2
        assert 0 < len(pack.history) < len(HISTORY)

    @pytest.mark.parametrize(("query", "nearest"), [("卡丢了", "我的卡不见了"), ("???", "包裹还没到")])
    def test_ranks_unspaced_scripts_and_copes_with_no_words(self, selector, query, nearest):
        blueprint = samples.with_examples([samples.case("包裹还没到"), samples.case("我的卡不见了")], 1, "keywords")
        assert selector.select(ContextQuery(blueprint, query, (), 100)).examples[0].input == nearest
