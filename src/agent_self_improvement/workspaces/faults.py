"""The limits on a command's output, and how its failure is worded."""

from agent_self_improvement.contracts.components.commands import CommandResult

MOST_STDOUT_BYTES, MOST_STDERR_BYTES = 1_000_000, 100_000_000
LAST_CHARACTERS = 600


def fault_of(result: CommandResult, seconds: float, setting: str) -> str:
    """How a command failed, as the rest of a sentence about it. `setting` is the one that gave it `seconds`."""
    if result.stopped == "time":
        return (
            f"was still running after {seconds:g} s, and was stopped. If it needs longer, raise {setting} in asi.toml."
        )
    if result.stopped == "output":
        return (
            f"wrote too much output, and was stopped. Keep stdout under {MOST_STDOUT_BYTES // 10**6} MB, "
            f"and stderr under {MOST_STDERR_BYTES // 10**6} MB."
        )
    status, last_words = result.status or 0, (result.stderr.strip() or result.stdout.strip())[-LAST_CHARACTERS:]
    ending = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
    if not last_words:
        return f"{ending}, and printed nothing."
    *earlier, last = last_words.splitlines()
    return f"{ending}: {last}" + (f"\n{last_words}" if earlier else "")
