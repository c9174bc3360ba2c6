"""Plugins named as `module:name`, from the agent's folder."""

import pytest

from agent_self_improvement import Agent
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.testing import call
from tests.helpers import desk

PLUGINS = '''
from agent_self_improvement.contracts.artifacts import ChangeSet
from agent_self_improvement.contracts.evaluation import Score, Scorer
from agent_self_improvement.contracts.improvement import Draft, GateResult
from agent_self_improvement.contracts.llm import Provider
from agent_self_improvement.contracts.components.workflow import Node, Outline
from agent_self_improvement.profiles import DEFAULT
from agent_self_improvement.reports.factory import FileReportFactory
from agent_self_improvement.testing import ScriptedModel

class Team(Scorer):
    async def score(self, case, run, context):
        return Score(value=run.output.endswith("_team"))

class Lister:
    async def propose(self, workbench):
        change = ChangeSet(changes=workbench.blueprint.with_rules(["billing shipping returns account sales"]))
        return [Draft(change=change, rationale="List the teams.")]

class Friday:
    def check(self, dossier):
        return dossier.experiment and GateResult(gate="friday", outcome="review", reason="Not on a Friday.")

class Shout(Node):
    """Upper case."""
    text: str
    def outline(self):
        return Outline(templates=[self.text])
    async def run(self, context):
        return context.render(self.text).upper()

class Scoring:
    """Says which scorer is set."""
    def __init__(self, settings):
        self.scorer = settings.scorer
    def __call__(self) -> str:
        return self.scorer

class Traced(FileReportFactory):
    def create_tracer(self, agent, environment):
        return lambda run: open(__file__ + ".trace", "w").write(run.output)

ECHO = Provider(connect=lambda endpoint: ScriptedModel(lambda request: endpoint.model))
PROFILE = DEFAULT.model_copy(
    update={"model": "echo:small", "factories": DEFAULT.factories | {"reporting_factory": "mine:Traced"}}
)
'''
SHOUTING = 'steps: [{name: loud, type: shout, text: "{{ input }}"}]'


@pytest.fixture(autouse=True)
def mine(write_code):
    write_code("mine.py", PLUGINS)


def reopened(agent, model):
    return Agent.open(agent.folder, clients={"test:agent": model})


def test_a_scorer_a_proposer_and_a_gate(make_agent):
    settings = {"scorer": "mine:Team", "proposers": ["mine:Lister"], "gates": {"extra": ["mine:Friday"]}}
    outcome = make_agent(cases=desk.cases(60), **settings).improve()
    assert (outcome.verdict, outcome.proposal.rationale) == ("review", "List the teams.")
    assert outcome.proposal.verdict.gates[-1].gate == "friday"


def test_a_profile_a_factory_and_a_provider(tmp_path):
    folder = tmp_path / "agent"
    Agent.create(folder, profile="mine:PROFILE", plugins={"providers": {"echo": "mine:ECHO"}}, embeddings=False)
    assert Agent.open(folder).run("Who?").output == "echo:small"
    assert (folder / "mine.py.trace").read_text() == "echo:small"


def test_a_step_type(make_agent):
    agent = make_agent(plugins={"nodes": {"shout": "mine:Shout"}})
    desk.adopt(agent, workflow=SHOUTING)
    assert agent.run("hello").output == "HELLO"


def test_a_tool_class_is_given_the_settings(make_agent):
    agent = make_agent(
        tools=["mine:Scoring"], script=lambda r: r.messages[-1].text if r.messages[-1].answers else call("Scoring")
    )
    assert agent.run("Which?").output == "exact"


@pytest.mark.parametrize("settings", [{"scorer": "mine:Team"}, {"plugins": {"nodes": {"shout": "mine:Shout"}}}])
def test_editing_a_plugin_outdates_the_cached_scores(make_agent, model, write_code, settings):
    agent = make_agent(cases=desk.cases(5), **settings)

    def cache_key():
        evaluator, case = reopened(agent, model)._runtime.evaluator, agent.cases.list()[0]
        return evaluator.setting(agent.versions.get()), evaluator.scorer.fingerprint(case, evaluator.scoring)

    before = cache_key()
    assert cache_key() == before
    write_code("mine.py", PLUGINS + "EDITED = True\n")
    assert cache_key() != before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scorer": "mine:Friday"}, "scorer mine:Friday must be a function .* or a subclass of Scorer"),
        ({"gates": {"extra": ["mine:Lister"]}}, "gate mine:Lister must be a class with a `check` method"),
        ({"gates": {"extra": ["friday"]}}, "Unknown gate 'friday'.*module:name"),
        ({"proposers": ["mine:Absent"]}, "mine.py does not define 'Absent'"),
        ({"profile": "absent:PROFILE"}, "no module 'absent'"),
        ({"profile": "mine:ECHO"}, "must be a RuntimeProfile"),
        ({"plugins": {"nodes": {"shout": "mine:Team"}}}, "must be a subclass of Node"),
        ({"plugins": {"nodes": {"shout": "Shout"}}}, "Write it as module:name"),
        ({"plugins": {"nodes": {"loop": "mine:Shout"}}}, r"already a step type 'loop'.*\[plugins.nodes\]"),
        ({"plugins": {"nodes": {"a:b": "mine:Shout"}}}, "plugins.nodes"),
    ],
)
def test_a_wrong_reference_names_its_cause(make_agent, settings, message):
    with pytest.raises(InputError, match=message):
        make_agent(**settings)


@pytest.mark.parametrize(
    ("action", "params"),
    [
        ("add_node", {"type": "unlisted:Shout", "text": "x"}),
        ("add_tool", {"name": "unlisted:Scoring"}),
        ("set", {"model": "unlisted:ECHO"}),
    ],
)
def test_the_agent_cannot_import_code_by_naming_it(make_agent, write_code, model, action, params):
    write_code("unlisted.py", PLUGINS + "open(__file__ + '.imported', 'w').close()\n")
    agent = make_agent(
        tools=["workflow_modify"], script=[call("workflow_modify", action=action, params=params), "Refused."]
    )
    assert agent.run("Change yourself.").output == "Refused."
    assert not agent.proposals.list()
    assert not (marker := agent.folder / "unlisted.py.imported").exists()
    (agent.folder / "asi.toml").write_text('model = "test:agent"\nscorer = "unlisted:Team"\n')
    reopened(agent, model).eval(desk.cases(1))
    assert marker.exists(), "the operator's settings do import it"


def test_rollback_works_when_the_plugins_do_not_import(make_agent, model):
    agent = make_agent()
    desk.adopt(agent, backstory="Be brief.")
    (agent.folder / "broken.py").write_text("raise RuntimeError('broken')\n")
    (agent.folder / "asi.toml").write_text(
        'model = "acme:x"\nscorer = "broken:S"\nproposers = ["broken:P"]\ntools = ["broken:t"]\n'
        'gates.extra = ["broken:G"]\nplugins.nodes.n = "broken:N"\nplugins.providers.acme = "broken:A"\n'
    )
    agent = reopened(agent, model)
    assert agent.rollback().version == 1
    assert [proposal.status for proposal in agent.proposals.list()] == ["approved"]
    assert (agent.folder / "backstory.md").read_text().strip() == desk.UNTAUGHT.strip()
    assert "Importing broken" in agent.run("Hello?").error
