"""A proposal's report, as one HTML file or as Markdown for a pull request."""

from collections.abc import Mapping
from dataclasses import dataclass

from agent_self_improvement.contracts.factories import PluginRegistry
from agent_self_improvement.contracts.reporting import ReportRenderer
from agent_self_improvement.implementations.reporting.html import HtmlRenderer
from agent_self_improvement.implementations.reporting.markdown import MarkdownRenderer


@dataclass(frozen=True)
class FileReportFactory:
    plugins: PluginRegistry

    def create_renderers(self) -> Mapping[str, ReportRenderer]:
        return {".html": HtmlRenderer(), ".md": MarkdownRenderer()}
