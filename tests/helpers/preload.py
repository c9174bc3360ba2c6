"""What the server that `asi` is forked from does once, so that no command has to."""

import gc
from importlib import import_module

from agent_self_improvement.composition_root.plugins import EntryPointRegistry
from agent_self_improvement.contracts.persistence import IN_MEMORY
from agent_self_improvement.storage.factory import SqlFactory

MODULES = (
    *(f"agent_self_improvement.{name}" for name in ("agent", "models.hosted")),
    *("genai_prices.data", "jinja2.sandbox", "openai.resources.chat", "psycopg", "pytest"),
    *("pydantic_ai.models.openai", "rich.progress", "tomlkit", "typer", "yaml"),
)

gc.disable()
for module in MODULES:
    import_module(module)
SqlFactory(EntryPointRegistry()).create_schema_manager(IN_MEMORY).create_schema()
gc.freeze()
gc.enable()
