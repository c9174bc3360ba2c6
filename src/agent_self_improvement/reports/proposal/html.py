"""The report as one HTML file that loads nothing and runs nothing."""

import jinja2

from agent_self_improvement.contracts.components.reporting import Report
from agent_self_improvement.reports.proposal.plot import Plot
from agent_self_improvement.text.formatting import points


class HtmlRenderer:
    def render(self, report: Report) -> str:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("agent_self_improvement.reports.proposal", "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["points"] = points
        environment.filters["percent"] = lambda share: f"{share:.0%}"
        experiment = report.proposal.experiment
        return environment.get_template("report.html.jinja").render(
            report=report,
            proposal=report.proposal,
            verdict=report.proposal.verdict,
            comparison=experiment.comparison if experiment else None,
            plot=Plot.of(experiment),
        )
