"""Each type of step, and what makes a graph valid."""

import json

import pytest

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.plugins.installed import EntryPointRegistry
from agent_self_improvement.testing.suites import NodeContract
from tests.helpers.desk import adopt
from tests.helpers.flows import flow, guards, reopen, started, trace, use

SAMPLES = {
    "agent": {"prompt": "Check {{ previous }}", "tools": ["send"]},
    "code": {"code": "1 + 1"},
    "group": {},
    "loop": {"max": 2, "until": "{{ previous }}"},
    "map": {"items": ["{{ input }}", 2]},
    "model": {"prompt": "Hi", "system": "Be brief"},
    "parallel": {},
    "question": {"question": "Well?", "options": ["yes"]},
    "switch": {"cases": {"a": "one"}, "default": "two"},
    "tool": {"tool": "send", "arguments": {"what": ["{{ input }}"]}},
    "workflow": {"workflow": "other"},
}


class TestBuiltInNodes(NodeContract):
    @pytest.fixture(params=EntryPointRegistry().names("nodes"))
    def node(self, request):
        return EntryPointRegistry().load("nodes", request.param)(**SAMPLES[request.param])


def code(name, source, **keys):
    return {"name": name, "type": "code", "code": source, **keys}


def echo(name, value):
    return {"name": name, "type": "tool", "tool": "echo", "arguments": {"value": value}}


def shout(request):
    return request.messages[-1].text.upper()


ROUTED = """
steps:
  - {name: sort, type: model, prompt: "Sort: {{ input }}", choices: [billing, no]}
  - name: route
    type: switch
    cases: {billing: pay, no: end}
  - {name: pay, type: tool, tool: send, arguments: {what: "{{ previous }} for {{ input }}"}}
"""


@pytest.mark.parametrize(
    ("reply", "output"),
    [
        ('{"choice": "billing"}', "sent billing for Ann"),
        ("Billing.", "sent billing for Ann"),
        ("No", "no"),
        ('Not {"choice": "billing"} but {"choice": "no",}', "no"),
    ],
)
def test_a_model_step_chooses_and_a_switch_routes(office, reply, output):
    agent, model = office([reply], ROUTED)
    assert agent.run("Ann").output == output
    (request,) = model.requests
    assert ([turn.role for turn in request.messages], request.tools) == (["user"], ())
    assert request.output_schema["properties"]["choice"]["enum"] == ["billing", "no"]


def test_a_reply_outside_the_choices_or_the_cases_fails_the_step(office):
    agent, _ = office(["Perhaps"], ROUTED)
    assert "'Perhaps', and not one of: billing, no" in agent.run("Ann").error
    adopt(agent, workflow=flow({"name": "route", "type": "switch", "cases": {"1": "end"}}))
    assert (agent.run("1").output, agent.run("-1").error) == ("1", "'-1' is none of: 1. Add a case or a default.")


def test_values_keep_their_types_between_code_templates_and_tools(office):
    steps = (
        code("items", "{'n': len(input), 'who': [name]}"),
        echo("out", ["{{ steps.items.n }}", "x{{ previous.who }}"]),
    )
    agent, _ = office([], flow(*steps))
    assert json.loads(agent.run("four", variables={"name": "Zoë"}).output) == [4, 'x["Zoë"]']


def test_an_input_that_looks_like_a_template_stays_text(office):
    agent, _ = office(
        [], flow(echo("one", "{{ input }}"), {"name": "all", "type": "map", "steps": [echo("two", "{{ item }}")]})
    )
    assert json.loads(agent.run("{{ 7 * 7 }}").output) == ["{{ 7 * 7 }}"]


@pytest.mark.parametrize("text", ["[" * 150 + "]" * 150, '"\\ud800"'])
def test_a_value_that_could_not_be_read_back_fails_its_step(office, text):
    agent, _ = office([], flow(echo("out", "{{ input | fromjson }}")))
    assert "nested too deeply, or is not UTF-8" in agent.runs.get(agent.run(text).id).error


@pytest.mark.parametrize(
    ("arguments", "message"), [({"waht": 1}, "Did you mean 'what'"), ({}, "needs these `arguments` too: what")]
)
def test_a_tool_steps_arguments_are_checked_by_name(office, arguments, message):
    with pytest.raises(InputError, match=rf"'a' \(line 1\).*{message}"):
        office([], flow(use("send", "a") | {"arguments": arguments}))


def test_a_failure_names_its_step_and_the_fix(office):
    loop = {
        "name": "twice",
        "type": "loop",
        "max": 2,
        "steps": [code("count", "round"), echo("out", "{{ steps.count.output }}")],
    }
    agent, _ = office([], flow(loop))
    run = agent.run("Go")
    assert run.error.startswith(
        "Step twice[1]/out: A template lacks a value: 'int object' has no attribute 'output'. steps.NAME is"
    )


def test_a_code_step_cannot_reach_the_host(office, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("hunter2")
    agent, _ = office([], flow(code("peek", f"open({str(secret)!r}).read()")))
    assert "no files" in agent.run("Go").error
    assert guards(agent) == ["sandbox"]


@pytest.mark.parametrize(("until", "output"), [("{{ previous >= 3 }}", "3 after 3"), ("", "5 after 5")])
def test_a_loop_ends_at_its_condition_or_its_bound(office, until, output):
    body = [code("add", "steps.get('add', 0) + 1")]
    loop = {"name": "again", "type": "loop", "max": 5, "until": until, "steps": body}
    agent, _ = office([], flow(loop | {"output": "{{ steps.add }} after {{ round }}"}))
    run = agent.run("Go")
    assert (run.output, started(run)[:3]) == (output, ["again", "again[1]/add", "again[2]/add"])


@pytest.mark.parametrize("items", ["a\n\n b \n", '["a", "b"]', '```json\n["a", "b"]\n```'])
def test_a_map_reads_lines_or_a_list_and_keeps_their_order(office, items):
    body = [{"name": "say", "type": "model", "prompt": "{{ index }}{{ item }}"}]
    agent, _ = office(shout, flow({"name": "each", "type": "map", "join": "+", "steps": body}))
    streamed = []
    assert (agent.run(items, on_text=streamed.append).output, streamed) == ("0A+1B", [])


def test_a_map_is_bounded(office):
    agent, _ = office([], flow({"name": "each", "type": "map", "max_items": 2, "steps": [use("send", "mail")]}))
    assert ("max_items is 2" in agent.run("a\nb\nc").error, trace(agent)) == (True, [])


def test_branches_really_run_side_by_side_and_join_by_name(office):
    """The first branch cannot end until the second has begun."""
    opener = {"name": "open", "type": "tool", "tool": "unlock"}
    both = {
        "name": "both",
        "type": "parallel",
        "steps": [use("hold", "door"), {"name": "two", "type": "group", "steps": [opener]}],
    }
    agent, _ = office([])
    (agent.folder / "keys.py").write_text(
        "import pathlib\ndef unlock():\n pathlib.Path(__file__).with_name('release-door').touch()\n return 'open'"
    )
    agent = reopen(agent, (), ('"office:send"', '"office:send", "keys:unlock"'))
    adopt(
        agent,
        settings={"tools": "hold,unlock,echo"},
        workflow=flow(both, echo("out", "{{ steps.both.door }}, {{ steps.both.two }}")),
    )
    assert agent.run("Go").output == "held door, open"


def test_when_a_branch_fails_no_new_one_starts_and_the_failure_branch_is_taken(office):
    body = [{"name": "mail", "type": "tool", "tool": "send", "arguments": {"what": "{{ item }}"}}]
    each = {
        "name": "each",
        "type": "map",
        "concurrency": 1,
        "retries": 2,
        "on_failure": "sorry",
        "next": "end",
        "steps": body,
    }
    agent, _ = office([], flow(each, echo("sorry", "{{ error }}")))
    (agent.folder / "fail-b").touch()
    assert "the line is down" in agent.run("a\nb\nc").output
    assert trace(agent) == ["sent a", "sent b"]


def test_an_idempotent_tool_is_retried_under_one_key(office):
    agent, _ = office([], flow({"name": "all", "type": "group", "retries": 1, "steps": [use("store", "x")]}))
    (agent.folder / "fail-x").touch()
    assert agent.run("Go").output == "stored x"
    agent.run("Go")
    first, again, other_run = (agent.folder / "keys.log").read_text().split()
    assert first == again != other_run


def test_a_saved_workflow_runs_as_a_step_or_by_itself(office):
    agent, _ = office(shout)
    adopt(agent, workflow=flow({"name": "say", "prompt": "loud {{ input }}"}), name="loud")
    adopt(agent, workflow=flow({"name": "sub", "type": "workflow", "workflow": "loud", "input": "{{ input }}!"}))
    run = agent.run("hi")
    assert (run.output, started(run)) == ("LOUD HI!", ["sub", "sub[loud]/say"])
    assert agent.run("hi", workflow="loud").output == "LOUD HI"
    with pytest.raises(InputError, match="Did you mean 'loud'"):
        agent.run("hi", workflow="lound")
    with pytest.raises(InputError, match="Unknown workflow 'loud'"):
        agent.propose(settings={"workflows": ""})
    with pytest.raises(InputError, match="for ever: loud -> loud"):
        agent.propose(workflow=flow({"name": "me", "type": "workflow", "workflow": "loud"}), name="loud")


def test_an_evaluation_asks_nobody_and_sends_nothing(office):
    ask = {"name": "ask", "type": "question", "question": "Send?", "options": ["yes", "no"]}
    agent, _ = office([], flow(ask, use("send", "mail"), echo("out", "{{ steps.ask }}")))
    assert agent.eval([{"input": "Go", "expected": "yes"}]).score == 1
    assert (trace(agent), agent.questions.list()) == ([], [])


def test_parallel_samples_of_one_prompt_are_separate_calls_and_are_cached(office):
    body = [{"name": "try", "type": "model", "prompt": "{{ input }}"}]
    agent, model = office(
        lambda request: "x", flow({"name": "votes", "type": "map", "items": [1, 2, 3], "steps": body})
    )
    for scorer in ("exact", "contains"):
        again = reopen(agent, model._script, ('scorer = "exact"', f'scorer = "{scorer}"'))
        assert again.eval([{"input": "Go", "expected": "x"}]).usage.calls == (3 if scorer == "exact" else 0)


def test_calls_from_parallel_branches_stay_paired_as_native_messages_in_a_session(office):
    both = {"name": "both", "type": "parallel", "steps": [use("send", "a"), use("send", "b")]}
    agent, model = office(["One", "Two"], flow(both, {"name": "reply"}))
    first, _ = (agent.run("Go", session="s") for _ in range(2))
    assert [event.type for event in first.events if event.type.startswith("tool_")][:4].count("tool_called") == 2
    answered = [turn for turn in model.requests[1].messages if turn.role == "tool"]
    assert sorted((turn.answers.arguments["what"], turn.text) for turn in answered) == [
        ("a", "sent a"),
        ("b", "sent b"),
    ]


@pytest.mark.parametrize(
    ("workflow", "message"),
    [
        ("", "has `steps`"),
        ("steps:\n  - name: a\n\t- name: b", "not valid YAML: .* at line 3"),
        ("nodes: []", "has `steps`"),
        ("steps:\n  - name: a\n  - hello", r"'number 2' \(line 3\): it must be a mapping"),
        ("steps:\n  - name: a b", r"'a b' \(line 2\): .*only letters"),
        ("steps:\n  - name: a\n  - {name: b, retries: -1}", r"'b' \(line 3\): retries"),
        ("steps: [{name: a, type: agnet}]", "Did you mean 'agent'"),
        ("steps: [{name: a, promt: x}]", "promt: no such key. The type agent takes: prompt, tools"),
        ("steps: [{name: a, next: b}]", "Unknown step 'b'"),
        ("steps:\n- name: a\n- name: a", r"\(line 3\): each step needs a name of its own"),
        ("steps:\n- name: a\n  name: b", "Line 3: the key 'name' is given twice"),
        ("steps:\n- name: a\n  prompt: {{ input }}", "Line 3: a template .* needs quotes"),
        ("steps:\n- name: a\n- {name: b, on_failure: a}", r"'b' \(line 3\): .*for ever: a -> b -> a.*`loop`"),
        ("steps: [{name: a}, {name: s, type: switch, cases: {x: a}, default: end}]", "round for ever"),
        ("steps: [{name: s, type: switch, cases: {x: end}, next: end}]", "takes no `next`"),
        ("steps:\n- name: l\n  type: loop\n  steps: [{name: a}]", r"'l' \(line 2\): max: Field required"),
        ("steps: [{name: l, type: loop, max: 1000000, steps: [{name: a}]}]", "less than or equal to 1000"),
        ("steps: [{name: l, type: loop, max: 2}]", "needs `steps`"),
        ("steps: [{name: a, steps: [{name: b}]}]", "takes no `steps`"),
        (
            "steps:\n- name: g\n  type: group\n  steps:\n  - {name: a, next: z}\n- name: z",
            r"'a' \(line 5\): Unknown step 'z'",
        ),
        ("steps: [{name: p, type: parallel, steps: [{name: a, next: b}, {name: b}]}]", "Unknown step 'b'"),
        ("name: mine\nsteps: [{name: a}]", "Remove the key 'name'"),
        ("steps: [{name: l, type: loop, max: 3, until: round > 1, steps: [{name: a}]}]", "{{ round > 1 }}"),
        (
            "steps:\n- {name: s, type: switch, cases: {x: a, y: b}}\n- name: a\n- name: b",
            r"'a' \(line 3\): it runs on into",
        ),
        ("steps: [{name: a, next: end}, {name: b}]", "'b' .*no step leads to it"),
        ("steps: [{name: draft}, {name: b, prompt: '{{ steps.drfat }}'}]", "Did you mean 'draft'"),
        ("steps: [{name: a, type: tool, tool: wire}]", "no tool 'wire'"),
        ("steps: [{name: a, type: code, code: '1 +'}]", "code does not parse"),
        ("steps: [{name: a, prompt: '{% if'}]", "does not parse"),
        ("steps: [{name: a, prompt: '{{ [1, 2] | random }}'}]", "No filter named 'random'"),
        ("steps: [{name: a, prompt: '{{ " + "(" * 3000 + " }}'}]", "too deep"),
        ("steps: [&a {name: a}, *a]", "aliases"),
        ("steps: !!python/object/apply:print [1]", "tags"),
        ("[" * 5000, "nesting"),
        ("#" * 200_001, "200,000 characters"),
        (flow(*({"name": f"s{number}"} for number in range(1001))), "1,000 steps"),
    ],
    ids=lambda value: value[:30],
)
def test_an_invalid_workflow_is_refused_before_it_is_filed(make_agent, workflow, message):
    agent = make_agent()
    with pytest.raises(InputError, match=message):
        agent.propose(workflow=workflow)
    assert (agent.proposals.list(), agent.status.version) == ([], 1)
