"""Every refusal has one shape: the cause, and the field if there is one. Under /v1, it is in OpenAI's shape."""

import re
from itertools import takewhile
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from agent_self_improvement.contracts import errors
from agent_self_improvement.contracts.records import Record
from agent_self_improvement.contracts.text import well_formed

STATUSES = {
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.BudgetExhausted: 409,
    errors.AgentFailure: 409,
    errors.InputError: 422,
    errors.Overloaded: 429,
    errors.AsiError: 503,
}
"""The first that fits. What is left is a fault of the set-up, the store or the model."""
GATEWAY = "/v1/"
OPENAI_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
OPENAI_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}
SECONDS_AFTER_AN_OUTAGE = 2
_KIND = re.compile(r"str|.*\[.*")
"""Where a field may be of several kinds, pydantic adds the one that it tried to the path."""


class Problem(Record):
    error: str
    field: str | None = None


def problem(path: str, status: int, error: str, field: str | None = None) -> JSONResponse:
    error, field = well_formed(error), field and well_formed(field)
    if not path.startswith(GATEWAY):
        return JSONResponse({"error": error, "field": field}, status)
    status = 400 if status == 422 else status
    return JSONResponse(openai_error(status, error, OPENAI_CODES.get(status), field), status)


def openai_error(status: int, message: str, code: str | None, param: str | None = None) -> dict[str, Any]:
    kind = OPENAI_TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}


def refusal_for(error: errors.AsiError, path: str) -> JSONResponse:
    status = next(status for kind, status in STATUSES.items() if isinstance(error, kind))
    response = problem(path, status, str(error), getattr(error, "field", None))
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
        field = ".".join(takewhile(lambda part: not _KIND.fullmatch(part), map(str, first["loc"][1:]))) or "body"
        unknown = "The gateway cannot honour it, so leave it out" if path.startswith(GATEWAY) else "No such field"
        fault = unknown if first["type"] == "extra_forbidden" else first["msg"].removeprefix("Value error, ")
        return problem(path, 422, f"{field}: {fault}.", field)

    @app.exception_handler(HTTPException)
    def http(request: Request, error: HTTPException) -> JSONResponse:
        path = request.scope["path"]
        routes = ". The gateway has POST /v1/chat/completions and GET /v1/models." * path.startswith(GATEWAY)
        response = problem(path, error.status_code, f"{error.detail}{routes * (error.status_code in (404, 405))}")
        response.headers.update(error.headers or {})
        return response
