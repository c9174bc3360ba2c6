"""What the server that processes are forked from does once, so that none of them has to. It starts no thread."""

import gc
from importlib import import_module

from tests.helpers import certificates

gc.disable()
MODULES = (
    *(f"agent_self_improvement.{name}" for name in ("agent", "models.hosted.client", "server.app", "testing")),
    *(f"agent_self_improvement.{name}" for name in ("cli", "models.hosted.compatible")),
    *("agent_self_improvement.evals.formats.case_files", "dbos", "genai_prices.data", "openai.resources.chat"),
    *("psycopg", "pydantic_ai.models.openai", "pytest", "rich.progress", "tomlkit", "typer", "uvicorn", "yaml"),
)


def _build_validators(record):
    record.model_rebuild(raise_errors=False)
    for kind in record.__subclasses__():
        _build_validators(kind)


def _load():
    import httpx2

    from agent_self_improvement.composition_root import create_runtime_family
    from agent_self_improvement.contracts.records import Record
    from agent_self_improvement.prompts import secrets

    certificates.read_each_bundle_once()
    for module in MODULES:
        import_module(module)
    httpx2.create_ssl_context()
    create_runtime_family("default").persistence_factory.create_schema_manager().create_schema()
    secrets.kinds_in("")
    _build_validators(Record)


_load()
gc.freeze()
gc.enable()
