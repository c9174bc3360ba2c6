"""Reports on proposals, and traces."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from agent_self_improvement.contracts.components.factories import PluginRegistry
from agent_self_improvement.contracts.components.reporting import ReportRenderer
from agent_self_improvement.contracts.runs import Run
from agent_self_improvement.reports.proposal.html import HtmlRenderer
from agent_self_improvement.reports.proposal.markdown import MarkdownRenderer
from agent_self_improvement.reports.proposal.patch import PatchRenderer
from agent_self_improvement.reports.tracing.tracer import Tracer


@dataclass(frozen=True)
class FileReportFactory:
    plugins: PluginRegistry

    def create_renderers(self) -> Mapping[str, ReportRenderer]:
        return {".html": HtmlRenderer(), ".md": MarkdownRenderer(), ".patch": PatchRenderer()}

    def create_tracer(self, agent: str, environment: Mapping[str, str]) -> Callable[[Run], None]:
        return Tracer(agent, environment)
