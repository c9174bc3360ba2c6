"""Prints for people. Text from cases and models is never read as markup or as a control sequence."""

import io
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

from agent_self_improvement.cli.advice import for_cli
from agent_self_improvement.contracts.budget import Usage
from agent_self_improvement.contracts.components.reporting import ArtifactDiff
from agent_self_improvement.contracts.jobs import Progress
from agent_self_improvement.text.formatting import printable

SECONDS_BETWEEN_LINES = 15
WIDTH_OF_A_PIPE = 140
STYLES = {"approved": "green", "pass": "green", "rejected": "red", "fail": "red", "failed": "red"}
STYLES |= dict.fromkeys(("review", "waiting", "paused"), "yellow")

for stream in (sys.stdout, sys.stderr):
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="replace")

out = Console(width=None if sys.stdout.isatty() else WIDTH_OF_A_PIPE)
err = Console(stderr=True)


def say(text: str = "", style: str = "", *, to: Console = out, end: str = "\n") -> None:
    to.print(Text(printable(text), style), soft_wrap=True, end=end)


def advise(message: str, style: str = "", *, to: Console = out) -> None:
    """Prints one of the product's own messages, with its advice given as flags and commands."""
    say(for_cli(message), style, to=to)


def table(
    header: Sequence[str] | None, rows: Iterable[Sequence[object]], *, unbroken: int = 1, if_empty: str = ""
) -> None:
    """The first `unbroken` columns never wrap, so that an id can be copied. With no rows, it says `if_empty`."""
    cells = [[Text(printable(str(cell)), STYLES.get(str(cell), "")) for cell in row] for row in rows]
    if if_empty and not cells:
        say(if_empty)
        return
    grid = Table(box=None, show_header=bool(header), header_style="dim", pad_edge=False)
    for position, title in enumerate(header or [""] * len(cells[0])):
        grid.add_column(title, no_wrap=position < unbroken, overflow="fold")
    for row in cells:
        grid.add_row(*row)
    for line in out.render_lines(grid, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        out.print(text, soft_wrap=True)


def show_diff(parts: Sequence[ArtifactDiff]) -> None:
    for part in parts:
        say(part.name, "bold")
        for line in part.lines[1:]:
            say(line, {"+": "green", "-": "red"}.get(line[:1], "dim"))


@contextmanager
def watching() -> Iterator[Progress]:
    watcher = _Bar() if err.is_terminal else _Lines()
    try:
        yield watcher
    finally:
        if isinstance(watcher, _Bar):
            watcher.bar.stop()


class Notes(Progress):
    def note(self, text: str, **fields: object) -> None:
        advise(text, "dim", to=err)


class _Bar(Notes):
    def __init__(self) -> None:
        self.bar = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(20),
            bars.MofNCompleteColumn(),
            bars.TimeRemainingColumn(compact=True),
            bars.TextColumn("left at most · {task.fields[spent]}", markup=False),
            console=err,
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
        )
        self._task = self.bar.add_task("", spent=Usage())

    def stage(self, name: str, total: int) -> None:
        self.bar.reset(self._task, description=printable(name), total=total)
        self.bar.start()  # Not before, or it would fight a download's own bar.

    def advance(self, spent: Usage) -> None:
        self.bar.update(self._task, advance=1, spent=spent)


class _Lines(Notes):
    """For a log: a line when the work changes, and another now and then. Two stages that alternate get one each."""

    _name = _name_before = ""

    def stage(self, name: str, total: int) -> None:
        if name not in (self._name, self._name_before):
            self.note(f"{name}...")
        if name != self._name:
            self._name_before = self._name
        self._name, self._total, self._done = name, total, 0
        self._started = self._reported = time.monotonic()

    def advance(self, spent: Usage) -> None:
        self._done += 1
        if (now := time.monotonic()) - self._reported > SECONDS_BETWEEN_LINES:
            self._reported = now
            left = (now - self._started) / self._done * (self._total - self._done)
            self.note(f"  {self._name}: {self._done}/{self._total}, at most {left:.0f} s left; spent {spent}")
