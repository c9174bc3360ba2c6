"""Commands that say how the agent is doing."""

from agent_self_improvement.cli import output
from agent_self_improvement.cli.app import app, emit, open_agent


@app.command()
def status() -> None:
    """Show the agent's state and what to do next."""
    current = open_agent().status
    emit(current, lambda: output.status.show_status(current))


@app.command()
def trends() -> None:
    """Show success, ratings, cost and latency over time."""
    kept = open_agent().trends
    versions, days = kept.by_version(), kept.by_day()

    def show() -> None:
        output.status.show_trends("version", versions)
        output.terminal.say()
        output.status.show_trends("day", days)

    emit({"versions": versions, "days": days}, show if days else "No run has ended yet.")


@app.command()
def cycles() -> None:
    """List the automatic improvement cycles."""
    latest = open_agent().cycles.list()
    emit(latest, lambda: output.status.show_cycles(latest))


@app.command()
def confidence() -> None:
    """Show how well the confidence score is calibrated.

    For each threshold, it gives the share of runs that would ask a person, and how often the others were right.
    """
    calibration = open_agent().confidence.calibration()
    emit(calibration, lambda: output.status.show_calibration(calibration))
