"""Reads a logged request to a model, with its response."""

from agent_self_improvement.capture import payloads
from agent_self_improvement.capture.messages import Fields, fields_of, first
from agent_self_improvement.contracts.records import digest
from agent_self_improvement.tables.rows import parsed_cell
from agent_self_improvement.traces.log_files.exports.common import Export, moment_of
from agent_self_improvement.traces.log_files.messages import JUDGEMENTS


def read_call(export: Export, place: str, row: Fields) -> None:
    request, response = (_body(parsed_cell(row.get(name))) for name in ("request", "response"))
    asked, replied = fields_of(request), fields_of(response)
    own = {name: parsed_cell(value) for name, value in row.items() if name not in ("request", "response")}
    details = export.rows.details({"metadata": asked.get("metadata") or {}}) | export.rows.details(own)
    error = payloads.error_in(response) or payloads.error_in(own)
    attributes = payloads.model_attributes(request, response)
    attributes["gen_ai.input.messages"] = attributes["gen_ai.input.messages"] or payloads.read_input(request)
    attributes["gen_ai.output.messages"] = attributes["gen_ai.output.messages"] or payloads.read_output(response)
    is_answered = attributes["gen_ai.output.messages"] or error is not None
    attributes["user.id"] = details.get("user") or first(asked, "user", "safety_identifier")
    attributes["session.id"] = details.get("conversation")
    time = details.get("time") or first(replied, "created", "created_at")
    # With no id and no time, rows that read the same are as many requests.
    trace = digest(request, response, time, attributes["user.id"], attributes["session.id"])[:32]
    export.repeats[trace] += not (time or replied.get("id"))
    trace += f"-{export.repeats[trace]}"
    at = moment_of(time, place)
    export.add(place, trace, "request", None, attributes if is_answered else {}, at, at, error)
    export.judgements[trace] = place, {role: text for role, text in details.items() if role in JUDGEMENTS}


def _body(value: object) -> object:
    """A proxy or a batch job logs the payload beside its URL or status."""
    return fields_of(fields_of(value).get("body")) or value
