"""A user's own function as the agent."""

import asyncio
import datetime
import json
import runpy
import threading

import pytest
from pydantic import SecretStr

from agent_self_improvement import Agent, AsiError, improvable, in_experiment, pinned_prompt
from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.testing import ScriptedModel
from tests.helpers import desk
from tests.helpers.cli import Cli

HEAD = """
import asyncio, json, os, pathlib, re, signal, threading
from agent_self_improvement import improvable, in_experiment, pinned_prompt

def trace(line):
    with (pathlib.Path(__file__).parent / "trace.log").open("a") as log:
        log.write(f"{line}\\n")

def think(text, prompt):
    topic = re.search(r"about (\\w+)", text)[1]
    return f"{topic}_team" if topic in prompt else "no idea"
"""
PLAIN = """
@improvable("Route the ticket.")
def route(text):
    trace(in_experiment())
    return think(text, pinned_prompt().text)
"""


@pytest.fixture
def wrap(tmp_path, write_code):
    def make(source, **settings):
        write_code("mine.py", HEAD + source)
        settings = {"embeddings": False, "proposers": ["examples"], **settings}
        agent = Agent.create(tmp_path / "agent", "ollama:unused", entry="mine:route", **settings)
        return agent, runpy.run_path(tmp_path / "agent/mine.py")["route"]

    return make


def traced(agent):
    return (agent.folder / "trace.log").read_text().split()


@pytest.mark.slow
def test_it_is_improved_and_rolled_back_and_knows_an_experiment(wrap):
    agent, route = wrap(PLAIN)
    agent.cases.add(desk.cases(60))
    assert (route("A note about sales"), agent.versions.get().backstory) == (desk.WRONG, "Route the ticket.")
    notes = desk.Notes(ScriptedModel([]))
    outcome = agent.improve(progress=notes)
    assert (outcome.verdict, outcome.usage.calls) == ("approved", traced(agent).count("True"))
    assert notes.calls_before("will really run, for each case") == 0
    assert route("A note about sales") == agent.run("A note about sales").output == "sales_team"
    agent.rollback()
    assert route("A note about sales") == desk.WRONG
    assert ([run.version for run in agent.runs.list()], traced(agent).count("False")) == ([1, 2, 2, 1], 4)


@pytest.mark.parametrize(
    "call",
    [
        "route('A note about sales')",
        "from agent_self_improvement import Agent; Agent.open(pathlib.Path(__file__).parent).run('A note about sales')",
    ],
)
def test_a_module_that_runs_the_agent_as_it_is_imported_is_refused(wrap, write_code, call):
    agent, _ = wrap(PLAIN)
    write_code("mine.py", f"{HEAD}{PLAIN}\n{call}\n")

    error = Cli(agent.folder).json("run", "A note about billing", status=2)

    assert (error["code"], agent.runs.list()) == ("runs_on_import", [])


def test_the_budget_counts_its_calls(wrap):
    agent, _ = wrap(PLAIN)
    card = agent.eval(desk.cases(30), max_calls=7)
    assert (len(traced(agent)), card.usage.calls, card.errors) == (7, 7, 23)


def test_a_direct_call_keeps_its_thread_its_objects_and_its_exceptions(wrap):
    agent, route = wrap("""
@improvable
def route(text, connection=None, user=None, plan="free"):
    if text == "fail":
        raise KeyError("mine")
    return {"thread": threading.get_ident(), "connection": connection, "run": pinned_prompt().run_id}
""")
    answer = route("Hello", connection := object(), user="ann", plan="gold")
    assert (answer["thread"], answer["connection"]) == (threading.get_ident(), connection)
    run = agent.runs.get(answer["run"])
    assert (run.user, run.variables, json.loads(run.output)["run"]) == ("ann", {"plan": "gold"}, run.id)
    with pytest.raises(KeyError, match="mine"):
        route("fail")
    assert agent.runs.list()[0].status == "failed"


async def test_async_calls_at_once_each_see_their_own_run_and_can_be_cancelled(wrap):
    agent, route = wrap("""
@improvable("Greet {{ name }}.")
async def route(text, name):
    await asyncio.sleep(float(text))
    return pinned_prompt().text
""")
    assert await asyncio.gather(route("0.05", "Ann"), route("0", "Bo")) == ["Greet Ann.", "Greet Bo."]
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(route("30", "Cy"), 0.5)
    while (status := agent.runs.list()[0].status) == "running":
        await asyncio.sleep(0.01)
    assert status == "cancelled"
    assert "needs name" in agent.run("0").error


def test_threads_helpers_and_shared_objects_are_not_confused(wrap):
    agent, route = wrap("""
from concurrent.futures import ThreadPoolExecutor

@improvable("The helper's.")
def helper(text):
    return pinned_prompt().text

@improvable("Mine.")
def route(text, session=None):
    with ThreadPoolExecutor() as pool:
        return f"{pool.submit(in_experiment).result()} {helper(text)} {pinned_prompt().text}"
""")
    shared = object()
    assert [route(text, session=shared) for text in ("Ann's", "Bo's")] == ["False The helper's. Mine."] * 2
    assert agent.eval([{"input": "Hi", "expected": "True The helper's. Mine."}]).score == 1


def test_a_case_gives_the_types_that_a_direct_call_would(wrap):
    agent, _ = wrap("""
def route(ticket: dict, limit: int, vip=True, plan="free"):
    return repr((ticket, limit, vip, plan))
""")
    case = {"input": {"id": 1}, "limit": "3", "vip": "False", "plan": "", "expected": "({'id': 1}, 3, False, 'free')"}
    assert agent.eval([case]).score == 1


def test_a_case_made_of_a_call_keeps_its_dates_and_enums_but_no_secret(wrap):
    agent, route = wrap("""
import datetime, enum, pydantic
Plan = enum.Enum("Plan", {"FREE": "free", "GOLD": "gold"})

@improvable
def route(text, plan: Plan = Plan.FREE, day: datetime.date | None = None, key: pydantic.SecretStr | None = None):
    return f"{plan.name} {day and day.year}"
""")
    gold = route.__annotations__["plan"].GOLD
    said = route("My plan?", gold, datetime.date(2020, 1, 2), SecretStr("hush"))
    agent.feedback((run := agent.runs.list()[0]).id, expected=said)
    assert (agent.eval().score, run.variables) == (1, {"plan": "gold", "day": "2020-01-02"})


@pytest.mark.parametrize("mark", ["", "@improvable"])
def test_an_exception_shows_their_traceback_costs_one_case_and_is_not_cached(wrap, monkeypatch, mark):
    agent, _ = wrap(f"""
{mark}
def route(text):
    return os.environ["THEIR_SETTING"] if "ticket 3 " in text else think(text, text)
""")
    card = agent.eval(desk.cases(10))
    (worst,) = card.worst(5)
    assert (card.score, worst.evaluation.reason.splitlines()[0]) == (
        0.9,
        "Your function raised KeyError: 'THEIR_SETTING'",
    )
    assert 'mine.py", line' in worst.evaluation.reason and "agent_self_improvement/" not in worst.evaluation.reason
    monkeypatch.setenv("THEIR_SETTING", "account_team")
    again = agent.eval(desk.cases(10), resume=True)
    assert (again.score, again.usage.calls) == (1, 1)


@pytest.mark.parametrize(
    ("raised", "is_error"),
    [
        ("Status(429)", True),
        ("Status(401)", True),
        ("ConnectionError()", True),
        ("Status(400)", False),
        ("SystemExit(3)", False),
    ],
)
def test_an_outage_in_its_own_sdk_is_not_a_score(wrap, raised, is_error):
    agent, _ = wrap(f"""
class Status(Exception):
    status_code = property(lambda self: self.args[0])

def route(text):
    raise {raised}
""")
    assert agent.eval(desk.cases(1)).score == (None if is_error else 0)


@pytest.mark.slow
def test_a_rule_goes_to_the_named_prompt_that_it_helps(wrap):
    agent, _ = wrap(
        """
@improvable("Be brief.", sorter="Sort it.")
def route(text):
    return think(text, pinned_prompt("sorter").text)
""",
        proposers=["reflection"],
        proposer_model="ollama:wise",
    )
    rule = f"The teams are {', '.join(desk.TOPICS)}."
    wise = ScriptedModel(lambda request: desk.editing(("prompt/sorter", "", rule)))
    agent = Agent.open(agent.folder, clients={"ollama:wise": wise})
    agent.cases.add(desk.cases(80))
    assert agent.improve().verdict == "approved"
    version = agent.versions.get()
    assert (version.prompt, rule in version.named_prompt("sorter")) == ("Be brief.", True)
    desk.adopt(agent, backstory="Sort by sales.", name="sorter")
    assert agent.versions.get().named_prompt("sorter") == "Sort by sales."


@pytest.mark.slow
def test_it_is_not_called_again_after_a_crash_until_a_person_says_so(wrap):
    agent, _ = wrap("""
def route(text):
    trace("called")
    if (marker := pathlib.Path("kill")).exists():
        marker.unlink()
        os.kill(os.getpid(), signal.SIGKILL)
    return "Done"
""")
    (agent.folder / "kill").touch()
    Cli(agent.folder)("run", "Hello", status=-9)
    run = wait_for(agent.runs.settle(agent.runs.list()[0].id))
    assert (run.status, "not called again" in run.error, traced(agent)) == ("failed", True, ["called"])
    assert wait_for(agent.runs.resume(run.id)).output == "Done"


@pytest.mark.slow
def test_an_exported_version_serves_it_with_no_store(wrap):
    agent, _ = wrap(PLAIN)
    agent.cases.add(desk.cases(60))
    agent.improve()
    agent.exports.version(agent.folder / "exported")
    agent.rollback()
    (agent.folder / "deployed.py").write_text(HEAD + PLAIN.replace('ticket.")', 'ticket.", folder="exported")'))
    assert runpy.run_path(agent.folder / "deployed.py")["route"]("A note about sales") == "sales_team"
    assert agent.runs.list() == []


def test_with_no_agent_it_runs_on_its_own_prompts_and_says_so(caplog):
    @improvable("Mine.")
    def alone(text):
        return pinned_prompt().messages, in_experiment()

    assert alone("Hi") == ([{"role": "system", "content": "Mine."}], False)
    assert "unrecorded" in caplog.text
    with pytest.raises(AsiError, match="@improvable"):
        pinned_prompt()


def test_a_function_that_cannot_be_an_agent_is_refused(wrap):
    with pytest.raises(InputError, match="first argument"):
        wrap("def route(): pass")
