"""Which audit entries the webhook announces, and in what words. Like the log, they hold no user's text."""

import html
import json

from pydantic import JsonValue

from agent_self_improvement.contracts.stored.history import AuditEntry
from agent_self_improvement.runtime.limits import breakers

ACTIONS = ("proposal.review", "question.asked", "version.rollback", "breaker.opened", "breaker.tripped")

News = tuple[str, str, str, dict[str, JsonValue]]
"""The event, what happened, the command to run next, and the ids."""


def is_announced(entry: AuditEntry) -> bool:
    """A breaker that spans runs is announced when it opens, and not for each run that it then stops."""
    return entry.action in ACTIONS and json.loads(entry.details).get("guard") not in breakers.NAMES


def body(entry: AuditEntry, agent_id: str, agent_name: str) -> bytes:
    event, happened, command, ids = _news(entry)
    text = f"{html.escape(agent_name, quote=False)}: {happened} Next: `{command}`"  # Slack reads <...> as a mention.
    about = {"id": f"{agent_id}-{entry.sequence}", "event": event, "at": entry.at, "agent": agent_name}
    return json.dumps({"text": text, **about, "command": command, **ids}).encode()


def _news(entry: AuditEntry) -> News:
    subject, details = entry.subject, json.loads(entry.details)
    match entry.action:
        case "proposal.review":
            return "review", f"{subject} waits for review.", f"asi report {subject}", {"proposal_id": subject}
        case "question.asked":
            ids = {"question_id": subject, "run_id": details["run"], "kind": details["kind"]}
            return "question", f"{details['run']} waits for an answer to {subject}.", "asi questions", ids
        case "version.rollback":
            happened = f"The {entry.actor} rolled back from version {details['previous']} to {subject}."
            ids = {"version": int(subject), "previous": details["previous"], "actor": entry.actor}
            return "rollback", happened, "asi history", ids
        case "breaker.opened":
            return "breaker", f"The {subject} breaker is open.", "asi breakers", {"breaker": subject}
        case _:
            ids = {"breaker": details["guard"], "run_id": subject}
            return "breaker", f"The {details['guard']} breaker tripped in {subject}.", f"asi runs {subject}", ids
