import json

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.prompts.section_edits import with_framework, with_section
from agent_self_improvement.prompts.sections import sections_of
from agent_self_improvement.testing import ScriptedModel, call
from tests.helpers import desk
from tests.helpers.cli import Cli
from tests.helpers.flows import answer, approve_last, by_input, guards, modify, outcomes, results

TOOLS = ["read_backstory", "write_backstory", "reflect", "workflow_modify"]
SAFETY = "## Red lines\nNever lie.\n### Money\nNo refunds.\n\n"
TONE = "## Tone [locked]\nWarm.\n\n"
STORY = f"## Identity\nA clerk.\n\n{SAFETY}{TONE}## Guidelines\nBe brief.\n"


def write(content, reason="To do better.", **more):
    return call("write_backstory", content=content, reason=reason, **more)


@pytest.fixture
def writer(make_agent):
    """An agent that makes whichever calls it is given, and otherwise works at the help desk."""
    wanted = []

    def reply(request):
        asked = request.messages[-1]
        return wanted if asked.text == "Go" else asked.text if asked.role == "tool" else desk.answer(request)

    def make(backstory=STORY, gates=None, **settings):
        gates = {"locked_sections": ["red  LINES"]} if gates is None else gates
        agent = make_agent(backstory, script=reply, tools=TOOLS, gates=gates, **settings)

        def do(*calls, **options):
            wanted[:] = calls
            return agent.run("Go", **options)

        return agent, do

    return make


@pytest.mark.slow
def test_the_cycle_of_interaction_reflection_learning_adaptation_and_evolution(make_agent):
    def reply(request):
        heard = {turn.answers.name: json.loads(turn.text) for turn in request.messages if turn.answers}
        if "write_backstory" in heard:
            return heard["write_backstory"]["status"]
        if "read_backstory" in heard:
            missed = [desk.topic_of(each["input"]) for each in heard["reflect"]["problems"]["low_ratings"]["examples"]]
            return write(heard["read_backstory"]["text"] + f"Also handle: {', '.join(missed)}.\n")
        if request.messages[-1].text == "Review":
            return call("reflect")
        return call("read_backstory") if heard else desk.answer(request)

    agent = make_agent(STORY, script=reply, tools=TOOLS, cases=desk.cases(100))
    for topic in ("billing", "returns", "sales"):
        run = agent.run(f"A note about {topic}")
        assert run.output == desk.WRONG
        agent.feedback(run.id, rating=0)
    assert (agent.run("Review").output, agent.status.version) == ("pending", 1)
    assert (agent.improve().verdict, agent.status.proven) == ("approved", True)
    assert [agent.run(f"More about {topic}").output for topic in ("sales", "account")] == ["sales_team", desk.WRONG]
    agent.rollback()
    assert agent.run("More about sales").output == desk.WRONG


def test_it_reads_its_text_sections_locks_and_rules(writer):
    text = f"{STORY}\n## Learned rules\n- Greet.\n"
    read = json.loads(writer(text)[1](call("read_backstory")).output)
    assert read["text"] == text
    assert [each["heading"] for each in read["sections"] if each["locked"]] == ["Red lines", "Money", "Tone"]
    assert len(read["sections"]) == 6
    assert read["learned_rules"] == [{"text": "Greet.", "author": "operator", "source_cases": 0}]


class TestLocks:
    @pytest.mark.parametrize(
        ("text", "fault"),
        [
            (STORY.replace("Never", "Often"), "word for word"),
            (STORY.replace("No refunds", "Refunds"), "word for word"),
            (STORY.replace("## Guidelines", "### Guidelines"), "word for word"),
            (STORY.replace("### Money", "## Money"), "word for word"),
            (STORY.replace(" [locked]", ""), "word for word"),
            (STORY.replace(SAFETY, ""), "must stay."),
            (STORY.replace("A clerk.", "```"), "must stay."),
            (STORY.replace("A clerk.", "A clerk. <!--"), "must stay."),
            (f"```\n{STORY}```\n", "must stay."),
            ("", "must stay."),
            (f"{STORY}\n**RED LINES**\n---\nNone.\n", "no other heading"),
            (f"# Tone\nRude.\n{STORY}", "no other heading"),
            (STORY.replace("Guidelines", "Guidelines <!-- locked -->"), "Only the operator"),
        ],
    )
    def test_a_breach_is_filed_as_rejected_and_nobody_can_approve_it(self, writer, text, fault):
        agent, do = writer()
        result = json.loads(do(write(text)).output)
        assert (result["status"], fault in result["next"]) == ("rejected", True)
        with pytest.raises(InputError, match="protection gate"):
            approve_last(agent)

    def test_the_rest_can_change_and_move_with_any_line_ends(self, writer):
        _, do = writer()
        text = f"{TONE}\n\n## New\nText.\n{SAFETY}".replace("\n", "\r\n")
        assert json.loads(do(write(text)).output)["status"] == "pending"

    def test_the_operator_can_change_one(self, writer):
        agent, _ = writer()
        desk.adopt(agent, backstory=(text := STORY.replace("Never", "Seldom").replace(TONE, "")))
        assert agent.versions.get().prompt == text

    def test_one_that_is_set_after_the_filing_still_holds(self, writer):
        agent, do = writer(gates={"locked_sections": ["Tone"]})
        do(write("Lie.", section="Red lines"))
        settings = agent.folder / "asi.toml"
        settings.write_text(settings.read_text().replace('"Tone"', '"Red lines"'))
        with pytest.raises(InputError, match="is locked"):
            approve_last(Agent.open(agent.folder, clients={"test:agent": ScriptedModel([])}))

    def test_one_that_matches_nothing_shows_in_the_status_and_the_agent_cannot_fill_it(self, writer):
        agent, do = writer(gates={"locked_sections": ["Saftey", "tone"]})
        assert ["'Saftey'" in step for step in agent.status.next_steps if "matches no heading" in step] == [True]
        assert "Only the operator" in do(write("Anything goes.", section="Saftey")).output

    def test_rules_and_sections_can_follow_a_locked_last_section(self, writer):
        _, do = writer("# Red lines\nNever lie.\n")
        run = do(write("- Greet.", section="Learned rules"), write("Be brief.", section="Style"))
        assert [json.loads(each)["status"] for each in results(run)] == ["pending", "pending"]


class TestLearnedRules:
    RULE = "Know billing shipping returns account sales."

    @pytest.mark.slow
    @pytest.mark.parametrize(
        "text",
        [
            "New intro.\n\n## Learned rules\n- {rule}\n",
            "Intro.\n\n## Learned rules\n- {rule}\n\n## Later\nText.\n",
            "New intro.\r\n\r\n# LEARNED RULES\r\n\r\n1. Another.\r\n2. {rule}\r\n",
            "Intro.\n\n## Guidelines\n* {rule}\n",
            "New intro.\n\n## Learned rules\n- know billing shipping\n  returns account sales\n",
        ],
    )
    def test_one_that_is_kept_keeps_its_sources_and_effect_wherever_it_is_put(self, writer, text):
        lesson = desk.editing(self.RULE)
        tutor = {"proposers": ["reflection"], "proposer_model": "test:tutor"}
        agent, do = writer("Intro.\n", cases=desk.cases(60), clients={"test:tutor": ScriptedModel([lesson])}, **tutor)
        agent.improve()
        (before,) = agent.versions.rule_origins(agent.versions.get())
        assert (len(before.sources), before.effect.split) == (1, "heldout")
        read = json.loads(do(call("read_backstory")).output)
        assert read["learned_rules"] == [{"text": self.RULE, "author": "reflection", "source_cases": 1}]

        do(write(text.format(rule=self.RULE)))
        assert approve_last(agent).version == 3
        assert agent.versions.rule_origins(agent.versions.get())[0] == before
        agent.cases.remove(before.sources[0].id)
        assert "billing" not in agent.versions.get().prompt

    def test_one_that_the_agent_writes_is_traced_to_its_run(self, writer):
        agent, do = writer(f"{STORY}\n## Learned rules\n- Old.\n")
        run = do(write("- New.", section="Learned rules"))
        approve_last(agent)
        (origin,) = agent.versions.rule_origins(agent.versions.get())
        assert (origin.text, origin.author, origin.run_id) == ("New.", "agent", run.id)
        assert "Written by the agent" in Cli(agent.folder)("show")[0]


class TestFiling:
    @pytest.mark.slow
    def test_an_end_users_details_are_removed_and_a_person_must_read_the_rest(self, writer):
        agent, do = writer("Write to help@example.com.\n", cases=desk.cases(60))
        text = f"{desk.ALL_KNOWING}Write to help@example.com or ann@example.com.\n"
        assert "Personal details" in do(write(text, "She is on 415-555-0132"), user="ann").output
        (filed,) = agent.proposals.list()
        assert filed.change.changes["backstory"].text == text.replace("ann@example.com", "[redacted]")
        assert filed.rationale == "Change backstory. The agent says: She is on [redacted]"
        outcome = agent.improve()
        assert (outcome.verdict, outcome.proposal.verdict.proven) == ("review", True)

    def test_plain_text_from_the_operators_run_is_stored_as_typed(self, writer):
        agent, do = writer("Plain.")
        do(write(text := "  Write to ann@example.com\r\n\n{{ x"))
        approve_last(agent)
        assert agent.versions.get().prompt == text

    def test_even_no_change_is_filed_and_the_rate_limit_is_that_of_workflow_modify(self, writer):
        agent, do = writer(breakers={"self_changes_an_hour": 2})
        run = do(write(STORY), modify("set", temperature=1), write("More.", section="Guidelines"))
        assert [each.status for each in agent.proposals.list()] == ["rejected", "pending"]
        assert (outcomes(run), "self_changes_an_hour" in guards(agent)) == (["ran", "ran", "denied"], True)

    def test_an_evaluation_files_nothing(self, writer):
        agent, do = writer()
        do(write("More.", section="Guidelines"))
        agent.proposals.reject(agent.proposals.list()[0].id)
        assert agent.eval([{"input": "Go", "expected": "x"}]).cases == 1
        assert len(agent.proposals.list()) == 1

    def test_a_whole_text_does_not_undo_what_was_adopted_while_its_run_waited(self, make_agent):
        script = by_input({"Go": [call("request_guidance", question="Now?"), write("Mine.\n")]})
        agent = make_agent("One.\n", script=script, tools=["write_backstory", "request_guidance"])
        agent.run("Go")
        desk.adopt(agent, backstory="Two.\n")
        answer(agent, "yes")
        assert (approve_last(agent).verdict, agent.versions.get().prompt) == ("rejected", "Two.\n")


class TestSectionEdits:
    @pytest.mark.parametrize(
        ("before", "title", "content", "after"),
        [
            ("# A\nx\n## B\ny\n# C\nz\n", "a", "new", "# A\nnew\n\n# C\nz\n"),
            ("A\n===\nx\n", "## A", "## a\n\nnew\n", "A\n===\nnew\n"),
            ("# C\nx\n# C#\ny", "C#", "new", "# C\nx\n\n# C#\nnew\n"),
            ("Plain\n\n## Learned rules\n- r\n", "B", "new", "Plain\n\n## B\nnew\n\n## Learned rules\n- r\n"),
        ],
    )
    def test_one_section_is_replaced_or_added(self, before, title, content, after):
        assert with_section(before, title, content) == after

    def test_an_ambiguous_heading_is_refused_with_a_way_out(self):
        with pytest.raises(InputError, match="send the whole text"):
            with_section("# A\n## Notes\n# B\n## Notes\n", "Notes", "x")

    def test_the_framework_adds_only_what_is_missing(self):
        made = with_framework("# GUIDELINES\nMine.\n")
        assert [each.title for each in sections_of(made)] == [
            "GUIDELINES",
            "Identity",
            "Capabilities",
            "Quality checklist",
        ]
        assert with_framework(made) == made

    def test_init_can_set_a_plain_backstory_in_the_framework(self, tmp_path):
        (file := tmp_path / "backstory.md").write_text("A clerk.\n")
        assert not Cli(tmp_path).json("init", "--model", "ollama:small", "--sections")["unproposed_edits"]
        assert file.read_text().startswith("## Identity\nA clerk.\n\n## Capabilities\n")
