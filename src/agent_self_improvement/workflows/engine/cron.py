"""Reads a schedule's cron line as DBOS will."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from croniter import croniter  # type: ignore[import-untyped]

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.settings import Schedule


def next_firing(schedule: Schedule, after: datetime) -> datetime:
    ticks = croniter(schedule.cron, after.astimezone(ZoneInfo(schedule.timezone)), second_at_beginning=True)
    moment: datetime = ticks.get_next(datetime)
    return moment


def check_schedule(name: str, schedule: Schedule) -> None:
    try:
        ZoneInfo(schedule.timezone)
    except (KeyError, ValueError, OSError):
        raise InputError(
            f"The schedule {name!r} has an unknown time zone, {schedule.timezone!r}. "
            "Use an IANA name, such as 'Europe/Paris' or 'UTC'."
        ) from None
    if fault := _cron_fault(schedule):
        raise InputError(
            f"The schedule {name!r} has a wrong cron line, {schedule.cron!r}: {fault}. Give five fields (minute, hour, "
            "day, month, weekday), such as '0 9 * * mon-fri', or six with the seconds first."
        )


def _cron_fault(schedule: Schedule) -> str | None:
    if (fields := len(schedule.cron.split())) not in (5, 6):
        return f"it has {fields} field{'s' * (fields != 1)}"
    if not croniter.is_valid(schedule.cron, second_at_beginning=True):
        return "a field is misspelt or out of range"
    try:
        next_firing(schedule, datetime.now(UTC))
    except ValueError:
        return "that date never comes"
    return None
