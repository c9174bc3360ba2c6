"""The proposers, and any gates that plugins add."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.components.factories import PluginRegistry
from agent_self_improvement.contracts.improvement import Gate, Proposer, ProposerTraits


@dataclass(frozen=True)
class ProposerFactory:
    plugins: PluginRegistry

    def create_proposers(self, names: Sequence[str] | None) -> Mapping[str, Proposer]:
        chosen = self.plugins.names("proposers") if names is None else names
        made = {name: self.plugins.load("proposers", name)() for name in chosen}
        return {name: each for name, each in made.items() if names or not ProposerTraits.of(each).is_optional}

    def create_gates(self, names: Sequence[str]) -> Sequence[Gate]:
        return [self.plugins.load("gates", name)() for name in names]
