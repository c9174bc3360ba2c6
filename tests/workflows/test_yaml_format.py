from hypothesis import example, given
from hypothesis import strategies as st

from agent_self_improvement.contracts.artifacts import Step, Workflow
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.workflows.yaml_format import YamlFormat

FORMAT = YamlFormat()
TEXT = st.text() | st.sampled_from(["no", "1e3", "007", "1.5", "~", "", "True", "a\n b \n\n", "{{ x }}", "- a", "#"])
NUMBERS = st.integers(-(10**15), 10**15) | st.floats(-1e9, 1e9).map(lambda number: round(number, 6))
VALUES = st.recursive(
    TEXT | NUMBERS | st.booleans() | st.none(),
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=8,
)


@given(VALUES)
@example(1e-05)
@example(1e20)
def test_what_is_written_reads_back_the_same(value):
    inner = Step(name="no", type="code", config={"value": value}, retries=2, timeout=0.5, protected=True)
    workflow = Workflow(description="A: b", steps=(Step(name="outer", type="group", steps=(inner,), next="end"),))
    assert FORMAT.parse(FORMAT.write(workflow)).id == workflow.id


@given(st.text("steps:-[]{}nameq \n\t'\"&*!|>?,#0", max_size=40))
def test_any_text_is_a_workflow_or_a_clear_error(text):
    try:
        assert FORMAT.parse(f"steps:{text}").steps
    except InputError as error:
        assert "\n" not in str(error)


def test_words_and_codes_stay_as_typed():
    (step,) = FORMAT.parse("steps:\r\n- {name: a, x: [no, On, 007, 1.10, 2026-01-02, 12:30, 3, 0.5, true]}\r\n").steps
    assert step.config["x"] == ["no", "On", "007", "1.10", "2026-01-02", "12:30", 3, 0.5, True]
