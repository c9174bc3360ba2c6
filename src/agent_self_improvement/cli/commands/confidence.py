"""The command that shows how well the confidence score is calibrated."""

from typing import TYPE_CHECKING

from agent_self_improvement.cli.app import Folder, Json, app, emit, open_agent

if TYPE_CHECKING:
    from agent_self_improvement.runtime.confidence.calibration import Calibration


@app.command()
def confidence(folder: Folder = None, as_json: Json = False) -> None:
    """Show how well the confidence score is calibrated.

    For each threshold, it gives the share of runs that would ask a person, and how often the others were right.
    """
    calibration = open_agent().confidence.calibration()
    emit(as_json, calibration, lambda: _show(calibration))


def _show(calibration: "Calibration") -> None:
    from agent_self_improvement.cli.terminal import say, table

    say(str(calibration), "bold")
    if calibration.brier is not None:
        say(
            f"{calibration.right:.0%} were right. Out of sample, the Brier score is {calibration.brier:.3f}, "
            f"against {calibration.base_brier:.3f} for that share alone. Lower is better."
        )
    rows = [
        (f"{each.threshold:g}", f"{each.asks:.0%}", "-" if each.right is None else f"{each.right:.0%} of {each.kept:,}")
        for each in calibration.thresholds
    ]
    if rows:
        table(("threshold", "would ask", "the rest were right"), rows, unbroken=3)
    if calibration.threshold is not None:
        say(f"A run asks a person below {calibration.threshold:g}.")
    elif calibration.is_scoring:
        say("No run asks. To change that, set threshold under [confidence] in asi.toml.")
    else:
        say("Runs are not being scored. To start, set record = true under [confidence] in asi.toml.")
