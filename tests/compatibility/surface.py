"""What programs can rely on, one fact a line. A release adds its new lines to released.txt, and removes none.

python -m tests.compatibility.surface >> tests/compatibility/released.txt
"""

import inspect
import io
import json
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import get_args

import typer
from pydantic import BaseModel

import agent_self_improvement
from agent_self_improvement import Agent, letta, testing
from agent_self_improvement.composition_root import create_runtime_family
from agent_self_improvement.contracts.entry import Prompt
from agent_self_improvement.contracts.evaluation import Scorecard
from agent_self_improvement.contracts.improvement import Activation, Outcome
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.entrypoints.cli.app import app, invocation
from agent_self_improvement.entrypoints.web.app import create_api
from agent_self_improvement.testing import ScriptedModel, suites
from tests.helpers import desk
from tests.helpers.servers import Server

RELEASED = Path(__file__).with_name("released.txt")
SERVICES = """runs questions to_label picks rubric proposals trials worker memory cycles confidence trends files
reflection episodes upkeep erasure exports breakers tokens workflows plans cases versions reports audit"""
FOR_THE_SERVERS = ("assistant", "submit", "perform", "count_request", "are_limited")
COMMANDS = """cases add cases.json; cases list; cases export out.csv; eval; improve; proposals; report; show; history;
diff 1 2; run Hello; runs; runs {run_id}; feedback {run_id} --rating 1; memory add city Oslo; memory search city;
memory forget city; propose --set temperature=0.5; export; rollback; status; audit --verify; erase --user ann;
breakers; tidy; trends"""


def surface():
    server = Server(ScriptedModel(desk.answer))
    try:
        with tempfile.TemporaryDirectory() as folder:
            agent = Agent.create(
                folder, "openai-compatible:x", base_url=server.url, embeddings=False, proposers=["examples"]
            )
            return {
                *python_names(agent),
                *flags("asi", typer.main.get_command(app)),
                *printed_fields(agent),
                *routes(),
                *settings(),
            }
    finally:
        server.stop()


def python_names(agent):
    public = {name: getattr(module, name) for module in (agent_self_improvement, testing) for name in module.__all__}
    public |= {"create_runtime_family": create_runtime_family, "ask_letta": letta.ask_letta}
    yield from (f"python suites.{name}" for name in suites.__all__)
    for name, value in public.items():
        yield from members(name, value) if inspect.isclass(value) else parameters(name, value)
    for name in SERVICES.split():
        yield from members(f"agent.{name}", type(getattr(agent, name)), with_fields=False)
    for kind in (Run, Outcome, Scorecard, Activation, Prompt):
        yield from members(kind.__name__, kind)


def members(owner, kind, with_fields=True):
    yield f"python {owner}"
    fields = getattr(kind, "model_fields", None) or getattr(kind, "__dataclass_fields__", ())
    yield from (f"python {owner}.{name}" for name in fields if with_fields and not name.startswith("_"))
    for name in vars(kind):
        if not name.startswith(("_", "model_")) and name not in (*FOR_THE_SERVERS, *fields):
            yield from parameters(f"{owner}.{name}", getattr(kind, name))


def parameters(name, value):
    if not inspect.isroutine(value) or not callable(value):
        yield f"python {name}"
        return
    given = [each for each in inspect.signature(value).parameters.values() if each.name != "self"]
    needed = ", ".join(each.name for each in given if each.default is each.empty)
    yield f"python {'await ' * inspect.iscoroutinefunction(value)}{name}({needed})"
    for place, each in enumerate(given):
        if each.default is not each.empty:
            yield f"python {name}({each.name}=){f' at {place}' * (each.kind != each.KEYWORD_ONLY)}"


def flags(path, command):
    needed = [each.name for each in command.params if each.required]
    yield f"command {path} needs {len(needed)}"
    yield from (
        f"command {path} {flag}"
        for each in command.params
        for flag in (*each.opts, *each.secondary_opts)
        if flag[0] == "-"
    )
    for name, each in getattr(command, "commands", {}).items():
        yield from flags(f"{path} {name}", each)


def printed_fields(agent):
    (agent.folder / "cases.json").write_text(json.dumps(desk.cases(60)))
    known = {"run_id": ""}
    for line in COMMANDS.split(";"):
        with chdir(agent.folder), redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()):
            invocation.folder = Path()
            app([*line.format(**known).split(), "--json"], standalone_mode=False)
        printed = json.loads(out.getvalue())
        fields = printed[0] if isinstance(printed, list) else printed
        known["run_id"] = known["run_id"] or fields.get("run_id") or ""
        yield from (f"json asi {line.strip()}: {name}" for name in fields)


def routes():
    document = create_api().openapi()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"http {method.upper()} {path}"
            yield route
            yield from (f"{route} takes {each['name']}" for each in operation.get("parameters", ()))
            for verb, part in (("takes", operation.get("requestBody")), ("gives", operation["responses"].get("200"))):
                schema = (part or {}).get("content", {}).get("application/json", {}).get("schema", {})
                reference = schema.get("items", schema).get("$ref", "").rpartition("/")[2]
                shape = document["components"]["schemas"].get(reference, {})
                yield from (f"{route} {verb} {name}" for name in shape.get("properties", ()))
                yield from [f"{route} needs {' '.join(shape.get('required', ['nothing']))}"] * (
                    verb == "takes" and bool(shape)
                )


def settings(kind=Settings, prefix=""):
    for name, field in kind.model_fields.items():
        yield f"setting {prefix}{name}"
        for section in (field.annotation, *get_args(field.annotation)):
            if inspect.isclass(section) and issubclass(section, BaseModel):
                yield from settings(section, f"{name}.")


if __name__ == "__main__":
    print(*sorted(surface() - {*RELEASED.read_text().splitlines()}), sep="\n")
