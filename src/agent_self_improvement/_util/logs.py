"""Logs as one JSON object a line, for a collector to read."""

import json
import logging
import sys
from datetime import UTC, datetime

from agent_self_improvement.contracts.jobs import Progress

WORK, REQUESTS = logging.getLogger("agent_self_improvement"), logging.getLogger("agent_self_improvement.requests")


class LoggedProgress(Progress):
    def note(self, text: str, **fields: object) -> None:
        WORK.info("%s", text, extra={"fields": fields})


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def log_as_json() -> None:
    """Libraries' warnings take the same form."""
    (handler := logging.StreamHandler(sys.stderr)).setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("stamina").setLevel(logging.ERROR)  # Its line for each retry does not say of what.
    WORK.setLevel(logging.INFO)
