"""The operator's ceiling: the most that any version may call."""

import json
from collections.abc import Collection

from agent_self_improvement.contracts.artifacts import Blueprint, CodeTool, ToolGrant
from agent_self_improvement.contracts.errors import InputError, unknown
from agent_self_improvement.contracts.settings import Settings
from agent_self_improvement.tools.references import MCP_PREFIX, split_new_name, tool_name


class PermissionPolicy:
    def __init__(self, settings: Settings, built_in: Collection[str], fallback: Collection[str] = ()) -> None:
        """`fallback` are the agent's tools if the settings name none."""
        self.given = _by_name(settings.tools or fallback)
        wanted = settings.permissions.on_request
        self._on_request = _by_name(built_in if wanted is None else wanted)
        self.references = self._on_request | self.given
        self.reserved_names = {*self.references, *built_in}
        self.needs_approval = {name for each in settings.permissions.approve for name in self._names_of(each)}

    def _names_of(self, reference: str) -> list[str]:
        """A renamed tool's own name may now be another tool's."""
        names = [name for name, given in self.references.items() if split_new_name(given)[0] == reference]
        return names or [tool_name(reference)]

    def check(self) -> None:
        """A mistyped name in `approve` would leave the real tool unguarded."""
        for name in self.needs_approval - self.reserved_names:
            raise InputError(f"permissions.approve in asi.toml: {unknown('tool', name, self.references)}")

    def grant(self, name: str) -> ToolGrant:
        return ToolGrant(name=name, on_request=name not in self.given)

    def allows(self, tool: ToolGrant | CodeTool) -> bool:
        """Taking a tool out of `tools` denies it, even though the agent could then ask for it."""
        if isinstance(tool, CodeTool):
            return tool.name not in self.reserved_names
        return tool.name in self.given or (tool.on_request and tool.name in self._on_request)

    def usable(self, blueprint: Blueprint) -> list[str]:
        return [name for name, tool in blueprint.tools.items() if self.allows(tool)]


def how_to_ask_for(name: str) -> str:
    """The whole call, as a small model copies one more reliably than it builds one."""
    arguments = json.dumps({"action": "add_tool", "params": {"name": name}})
    return f"To ask for {name}, call workflow_modify with {arguments}."


def _by_name(references: Collection[str]) -> dict[str, str]:
    named: dict[str, str] = {}
    for reference in references:
        if named.setdefault(tool_name(reference), reference) != reference:
            remote = next((it for it in (reference, named[tool_name(reference)]) if it.startswith(MCP_PREFIX)), None)
            fix = (
                f'Write one as "{split_new_name(remote)[0]} as NEW_NAME".' if remote else "Rename one of the functions."
            )
            raise InputError(f"Two tools are named {tool_name(reference)!r}. {fix}")
    return named
