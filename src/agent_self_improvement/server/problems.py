"""Turns errors into HTTP replies: a `Problem`, or OpenAI's error format under /v1."""

import json
import re
from itertools import takewhile
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from agent_self_improvement.contracts import errors
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.server.advice import for_server
from agent_self_improvement.text.formatting import well_formed

STATUSES = {
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.BudgetExhausted: 409,
    errors.AgentFailure: 409,
    errors.InputError: 422,
    errors.Overloaded: 429,
    errors.AsiError: 503,
}
"""The first class that matches gives the status. Any other error is a fault of the setup, the store or the model."""
CODES = {401: "unauthorized", 403: "forbidden", 404: "not_found", 405: "method_not_allowed", 413: "too_large"}
"""For requests that are refused before they reach the agent."""
GATEWAY = "/v1/"
OPENAI_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
OPENAI_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}
SHARED_CODES = ("previous_response_not_found",)
"""Those of ours that OpenAI has too."""
SECONDS_AFTER_AN_OUTAGE = 2
_KIND = re.compile(r"str|.*\[.*")
"""Where a field may be of several kinds, pydantic adds the one that it tried to the path."""
_TAG = re.compile(r"<\w+>")


class Problem(Record):
    error: str
    """The cause and the fix, for a person."""
    code: str
    """A stable name for the cause, for a program."""
    field: str | None = None
    facts: dict[str, Any]

    @classmethod
    def of(cls, error: errors.AsiError) -> "Problem":
        facts = json.loads(well_formed(json.dumps(error.facts, ensure_ascii=False)))
        message = for_server(well_formed(str(error)))
        return cls(error=message, code=error.code, field=facts.pop("field", None), facts=facts)


def problem(path: str, status: int, message: str, field: str | None = None) -> JSONResponse:
    return _reply(path, status, errors.InputError(message, code=CODES.get(status), field=field))


def _reply(path: str, status: int, error: errors.AsiError) -> JSONResponse:
    body = Problem.of(error)
    if not path.startswith(GATEWAY):
        return JSONResponse(body.model_dump(), status)
    status = 400 if status == 422 else status
    code = body.code if body.code in SHARED_CODES else OPENAI_CODES.get(status)
    return JSONResponse(openai_error(status, body.error, code, body.field), status)


def openai_error(status: int, message: str, code: str | None, param: str | None = None) -> dict[str, Any]:
    kind = OPENAI_TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return {"error": {"message": for_server(message), "type": kind, "param": param, "code": code}}


def refusal_for(error: errors.AsiError, path: str) -> JSONResponse:
    status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
    response = _reply(path, status, error)
    if isinstance(error, errors.Overloaded | errors.StoreError):
        response.headers["Retry-After"] = str(getattr(error, "retry_after", SECONDS_AFTER_AN_OUTAGE))
    return response


def explain_errors(app: FastAPI) -> None:
    @app.exception_handler(errors.AsiError)
    def ours(request: Request, error: errors.AsiError) -> JSONResponse:
        return refusal_for(error, request.scope["path"])

    @app.exception_handler(RequestValidationError)
    def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        first, path = error.errors()[0], request.scope["path"]
        if first["type"] == "json_invalid" or (first["loc"] == ("body",) and first["type"] != "value_error"):
            return problem(path, 422, "The body must be a JSON object, sent as application/json.", "body")
        parts = (part for part in map(str, first["loc"][1:]) if not _TAG.fullmatch(part))
        field = ".".join(takewhile(lambda part: not _KIND.fullmatch(part), parts)) or "body"
        unknown = "The gateway cannot honour it, so leave it out" if path.startswith(GATEWAY) else "No such field"
        fault = unknown if first["type"] == "extra_forbidden" else first["msg"].removeprefix("Value error, ")
        return problem(path, 422, f"{field}: {fault}.", field)

    @app.exception_handler(HTTPException)
    def http(request: Request, error: HTTPException) -> JSONResponse:
        path = request.scope["path"]
        message = str(error.detail)
        if path.startswith(GATEWAY) and error.status_code in (404, 405):
            message += ". The gateway has POST /v1/chat/completions, POST /v1/responses and GET /v1/models."
        response = problem(path, error.status_code, message)
        response.headers.update(error.headers or {})
        return response
