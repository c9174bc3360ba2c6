"""What every store must do."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_self_improvement.contracts.artifacts import PLAIN_AGENT, Rule, Version
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.cases import Placement
from agent_self_improvement.contracts.components.persistence import SchemaManager, Store, UnitOfWork
from agent_self_improvement.contracts.evaluation import Evaluation
from agent_self_improvement.contracts.events import StepFinished, StepStarted
from agent_self_improvement.contracts.experiments import Look
from agent_self_improvement.contracts.ids import (
    AgentId,
    EpicId,
    EvaluationId,
    ExperimentId,
    FeedbackId,
    QuestionId,
    TaskId,
)
from agent_self_improvement.contracts.llm import LlmReply, Message
from agent_self_improvement.contracts.records import now
from agent_self_improvement.contracts.runs import Assignment, Feedback, RunState
from agent_self_improvement.contracts.stored.breakers import Gauge
from agent_self_improvement.contracts.stored.delegation import Epic, PlannedTask, WorkflowDraft
from agent_self_improvement.contracts.stored.history import AuditEntry
from agent_self_improvement.contracts.stored.questions import Question
from agent_self_improvement.contracts.stored.state import AgentState
from agent_self_improvement.testing import samples

CORE_TABLES = (
    "agent_runs",
    "prompt_versions",
    "system_message_versions",
    "tool_versions",
    "workflow_versions",
    "evaluations",
    "improvement_proposals",
    "activation_snapshots",
)
AWKWARD_TEXT = "'); DROP TABLE cases; -- \0 \u2028 🙂 %s"


class SchemaManagerContract:
    """Needs `schema_manager`, on an empty database."""

    def test_creates_the_core_tables_and_can_do_so_twice(self, schema_manager: SchemaManager) -> None:
        assert not schema_manager.has_table("agent_runs")
        schema_manager.create_schema()
        schema_manager.create_schema()
        assert [name for name in CORE_TABLES if not schema_manager.has_table(name)] == []


class StoreContract:
    """Needs `store`, empty and with its schema."""

    def test_a_write_commits_when_its_block_ends(self, store: Store) -> None:
        state = AgentState(id=AgentId.random())
        with store.write() as uow:
            uow.state.create(state)
        with store.read() as uow:
            assert uow.state.get() == state

    def test_a_write_that_raises_leaves_nothing(self, store: Store) -> None:
        with pytest.raises(ZeroDivisionError), store.write() as uow:
            uow.state.create(AgentState(id=AgentId.random()))
            uow.cases.add([samples.case("Hello")])
            raise ZeroDivisionError
        with store.read() as uow:
            assert (uow.state.find(), uow.cases.in_split("learn")) == (None, [])

    def test_writers_take_turns(self, store: Store) -> None:
        def count_one(_: int) -> None:
            with store.write() as uow:
                uow.state.update(case_revision=uow.state.get().case_revision + 1)

        with store.write() as uow:
            uow.state.create(AgentState(id=AgentId.random()))
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(count_one, range(40)))
        with store.read() as uow:
            assert uow.state.get().case_revision == 40

    def test_writes_on_other_threads_take_turns_at_the_state_whatever_their_keys(self, store: Store) -> None:
        def count_one(uow: UnitOfWork) -> None:
            uow.state.update(case_revision=uow.state.get().case_revision + 1)

        store.start_write(lambda uow: uow.state.create(AgentState(id=AgentId.random()))).result()
        for outcome in [store.start_write(count_one, [str(key)]) for key in range(40)]:
            outcome.result()
        assert asyncio.run(store.read_async(lambda uow: uow.state.get())).case_revision == 40

    def test_versions_share_artifacts_and_keep_their_sources(self, store: Store) -> None:
        rule, source = Rule(text=AWKWARD_TEXT), samples.case("Hello").ref
        blueprints = [samples.blueprint(), samples.blueprint(rule=rule)]
        with store.write() as uow:
            for number, blueprint in enumerate(blueprints, 1):
                version = Version(
                    id=blueprint.id, number=number, parent=None, author="a", rationale="", created_at=now()
                )
                uow.versions.add(version, blueprint.artifacts)
            uow.versions.set_sources(rule.id, [source])
        with store.read() as uow:
            assert [uow.versions.artifacts(each.id) for each in uow.versions.all()] == [b.artifacts for b in blueprints]
            assert uow.versions.by_number(2) == uow.versions.by_id(blueprints[1].id) == version
            assert uow.versions.sources(rule.id) == [source]

    def test_a_run_comes_back_with_its_events_in_order(self, store: Store) -> None:
        run = samples.run(input=AWKWARD_TEXT, status="running")
        events = StepStarted(step="a", attempt=1), StepFinished(step="a", output="done")
        ended = run.model_copy(update={"status": "completed", "events": events})
        with store.write() as uow:
            uow.runs.add(run, RunState(run.status))
            uow.runs.append(run.id, 0, events[:1])
            uow.runs.append(run.id, 1, events[1:])
            uow.runs.update(ended, RunState("completed"))
        with store.read() as uow:
            assert (uow.runs.get(run.id), uow.runs.get("run_unknown")) == (ended, None)

    def test_runs_are_found_by_their_state_and_their_links(self, store: Store) -> None:
        root, task, held = (
            samples.run(),
            TaskId.random(),
            RunState("running", 3, "host/1/2", 1.5e9, follows_active=True),
        )
        given = Assignment(input="Help", workflow=PLAIN_AGENT, tools=frozenset(["a"]), task_id=task)
        child = samples.run(status="running", user="ann", root=root.id, assignment=given, workflow_id=PLAIN_AGENT.id)
        with store.write() as uow:
            uow.runs.add(root, RunState("queued"))
            uow.runs.add(child, RunState("running"))
            uow.runs.set_state(root.id, held)
        with store.read() as uow:
            assert (uow.runs.roots("running", 9), uow.runs.roots("queued", 9)) == ({root.id: held}, {})
            assert (uow.runs.state(root.id), uow.runs.state("run_unknown")) == (held, None)
            assert [run.status for run in uow.runs.of_user(None, 9)] == ["running"]
            found = uow.runs.descendants(root.id), uow.runs.of_tasks([task]), uow.runs.of_workflow(PLAIN_AGENT.id, 9)
            assert found == ([child], [child], [child])

    def test_only_open_questions_are_listed(self, store: Store) -> None:
        first, second = (samples.run().id for _ in range(2))
        asked = [
            Question(id=QuestionId.random(), run_id=run, root=run, step="a", question=AWKWARD_TEXT)
            for run in (first, second, second)
        ]
        answered = asked[1].model_copy(update={"status": "answered", "answer": "yes"})
        with store.write() as uow:
            for question in (*asked, answered):
                uow.questions.save(question)
        with store.read() as uow:
            assert uow.questions.all(status="open") == asked[::2]
            assert uow.questions.all(status="open", root=second) == asked[2:]
            assert (uow.questions.get(answered.id), uow.questions.existing("run_id", [first])) == (answered, {first})

    def test_a_gauge_is_replaced_and_removed_by_name(self, store: Store) -> None:
        gauges = [Gauge(name=name, amount=amount, until=now()) for name, amount in (("a", 1), ("b", 1), ("a", 2))]
        with store.write() as uow:
            for gauge in gauges:
                uow.gauges.save(gauge)
            uow.gauges.remove("b")
        with store.read() as uow:
            assert (uow.gauges.get("a"), uow.gauges.get("b")) == (gauges[2], None)

    def test_plans_and_drafts_are_kept_apart_by_user(self, store: Store) -> None:
        epic = Epic(id=EpicId.random(), title=AWKWARD_TEXT, author="agent", user="ann")
        task = PlannedTask(id=TaskId.random(), title="Write", author="agent")
        drafts = [WorkflowDraft(name="w", workflow=PLAIN_AGENT, user=user, run_id=samples.run().id) for user in "aab"]
        with store.write() as uow:
            uow.epics.save(epic)
            uow.tasks.save(task)
            for draft in drafts:
                uow.drafts.save(draft)
        with store.read() as uow:
            assert [uow.epics.all(user="ann"), uow.tasks.all(user=None)] == [[epic], [task]]
            assert uow.drafts.all(user="a") == drafts[1:2]
            assert [[*uow.drafts.counts("user").items()], uow.tasks.counts("user")] == [[("a", 1), ("b", 1)], {}]
            assert [uow.epics.all(user=None), uow.tasks.all(user="ann"), uow.drafts.all(user=None)] == [[], [], []]

    def test_a_collection_lists_its_newest_first_and_removes_only_what_matches(self, store: Store) -> None:
        users = "ann", None, "ann", "ann"
        epics = [Epic(id=EpicId.random(), title="Ship", author="agent", user=user) for user in users]
        with store.write() as uow:
            for epic in (*epics, epics[0]):
                uow.epics.save(epic)
            assert uow.epics.latest(3) == epics[:0:-1]
            assert uow.epics.latest(9, user="ann") == [epics[3], epics[2], epics[0]]
            assert (uow.epics.last(user=None), uow.epics.last(user="bob")) == (epics[1], None)
            assert uow.epics.existing("user", ["ann", "bob"]) == {"ann"}
            assert (uow.epics.remove_where("user", "ann"), uow.epics.all()) == (3, epics[1:2])

    def test_a_conversation_holds_only_one_users_completed_runs(self, store: Store) -> None:
        mine = [samples.run(str(number), user="ann", session="s") for number in range(3)]
        others = [samples.run(session="s"), samples.run(user="ann", session="s", status="failed")]
        with store.write() as uow:
            for run in mine + others:
                uow.runs.add(run, RunState(run.status))
        with store.read() as uow:
            assert uow.runs.conversation("s", "ann", 2) == mine[1:]
            assert uow.runs.conversation("s", None, 9) == others[:1]
            assert uow.runs.conversation("s", "ann", 9, before=mine[1].id) == mine[:1]
            assert uow.runs.latest(2) == others[::-1]

    def test_feedback_with_one_id_is_stored_once(self, store: Store) -> None:
        run = samples.run()
        feedback = Feedback(id=FeedbackId.random(), run_id=run.id, rating=0)
        with store.write() as uow:
            uow.runs.add(run, RunState(run.status))
            uow.runs.add_feedback(feedback)
            uow.runs.add_feedback(feedback)
            assert uow.runs.feedback(run.id) == [feedback]

    def test_a_rated_run_counts_once_and_only_if_it_is_recent_and_completed(self, store: Store) -> None:
        old, twice, remarked, failed = made = [samples.run() for _ in range(4)]
        with store.write() as uow:
            for run in made:
                uow.runs.add(run, RunState("failed" if run is failed else "completed"))
            for run in (old, twice, twice, failed):
                uow.runs.add_feedback(Feedback(id=FeedbackId.random(), run_id=run.id, rating=1))
            uow.runs.add_feedback(Feedback(id=FeedbackId.random(), run_id=remarked.id, comment="Long."))
        with store.read() as uow:
            assert [uow.runs.count_rated(latest) for latest in (9, 3, 2)] == [2, 1, 0]

    def test_the_latest_marks_hold_one_for_each_end_user_and_none_on_an_imported_run(self, store: Store) -> None:
        anns, open_to_all, imported = samples.run(user="ann"), samples.run(), samples.run(user="ann", imported=True)
        raters = [
            (anns, None),
            (open_to_all, "ann"),
            (open_to_all, None),
            (anns, "ann"),
            (anns, "bob"),
            (imported, None),
        ]
        given = [Feedback(id=FeedbackId.random(), run_id=run.id, completed=False, user=user) for run, user in raters]
        with store.write() as uow:
            for run in (anns, open_to_all, imported):
                uow.runs.add(run, RunState(run.status))
            for feedback in (*given, given[0]):
                uow.runs.add_feedback(feedback)
        with store.read() as uow:
            assert uow.runs.latest_marks(9) == [given[0], given[3], given[2]]
            assert uow.runs.latest_marks(1) == given[:1]
            assert (uow.runs.latest_served(9), uow.runs.of_user("ann", 9)) == ([open_to_all, anns], [anns])
            assert uow.runs.latest_served(9, except_user="ann") == [open_to_all]

    def test_a_split_lists_only_its_own_cases(self, store: Store) -> None:
        learn, heldout = samples.case(AWKWARD_TEXT), samples.case("Hidden", split="heldout")
        with store.write() as uow:
            uow.cases.add([learn, heldout])
            assert (uow.cases.in_split("learn"), uow.cases.in_split("heldout")) == ([learn], [heldout])
            assert uow.cases.by_stamps([learn.stamp]) == {learn.stamp: learn}
            assert uow.cases.counts() == uow.cases.group_counts() == {"learn": 1, "heldout": 1, "waiting": 0}

    def test_a_placement_follows_a_merge_and_outlives_its_case(self, store: Store) -> None:
        case, joined = samples.case("Hello", split="heldout"), Placement(group="other", split="learn")
        with store.write() as uow:
            uow.cases.add([case])
            uow.cases.place({"key": Placement(group=case.group, split="heldout")})
            uow.cases.merge_groups([case.group], joined)
            assert [each.split for each in uow.cases.in_groups(["other"])] == ["learn"]
            uow.cases.remove(case.id)
            assert (uow.cases.by_ids([case.id]), uow.cases.placements(["key"])) == ({}, {"key": joined})

    def test_a_lookup_takes_more_ids_than_one_statement_can(self, store: Store) -> None:
        case = samples.case("Hello")
        with store.write() as uow:
            uow.cases.add([case])
            assert uow.cases.by_ids([*map(str, range(70_000)), case.id]) == {case.id: case}

    def test_forgetting_a_case_drops_its_results_and_no_others(self, store: Store) -> None:
        gone, kept = samples.case("Gone").id, samples.case("Kept").id
        reply = LlmReply(message=Message(role="assistant", text="Hi"), usage=Usage(calls=1))
        with store.write() as uow:
            for case_id in (gone, kept):
                uow.results.add(case_id, Evaluation(id=EvaluationId.random(), case_id=case_id, score=1))
                uow.results.add_reply(case_id, case_id, reply)
            uow.results.add_reply("proposer", None, reply)
            uow.results.forget(gone)
            assert [bool(uow.results.by_key(key)) for key in (gone, kept)] == [False, True]
            assert [uow.results.reply(key) for key in (gone, "proposer", kept)] == [None, None, reply]

    def test_vectors_are_kept_as_given(self, store: Store) -> None:
        with store.write() as uow:
            uow.results.add_vectors({"a": b"\0\1"})
            uow.results.add_vectors({"a": b"\0\1", "b": b"\2"})
            assert uow.results.vectors(["a", "missing"]) == {"a": b"\0\1"}

    def test_saving_again_replaces_a_proposal_or_a_look(self, store: Store) -> None:
        first, second = samples.proposal(), samples.proposal()
        look = Look(experiment_id=ExperimentId.random(), generation=1, attempt=1)
        decided, won = first.model_copy(update={"status": "rejected"}), look.model_copy(update={"won": True})
        with store.write() as uow:
            for proposal in (first, second, decided):
                uow.proposals.save(proposal)
            uow.looks.save(look)
            uow.looks.save(won)
            assert uow.proposals.all() == [decided, second]
            assert (uow.looks.all(generation=1), uow.looks.all(generation=2)) == ([won], [])

    def test_audit_entries_come_back_to_the_letter(self, store: Store) -> None:
        fields = {
            "at": now().isoformat(),
            "actor": "a",
            "action": "b",
            "subject": "c",
            "previous_hash": "",
            "hash": "h",
        }
        entries = [AuditEntry(sequence=number, details='{"z": 1.0,  "a": 2}', **fields) for number in (1, 2)]
        with store.write() as uow:
            for entry in entries:
                uow.audit.append(entry)
            assert list(uow.audit.entries()) == entries
