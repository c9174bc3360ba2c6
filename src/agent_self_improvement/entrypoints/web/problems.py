"""Every refusal has one shape: the cause, and the field if there is one."""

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
    errors.AsiError: 503,
}
"""The first that fits. What is left is a fault of the set-up, the store or the model."""


class Problem(Record):
    error: str
    field: str | None = None


def problem(status: int, error: str, field: str | None = None) -> JSONResponse:
    return JSONResponse({"error": well_formed(error), "field": field and well_formed(field)}, status)


def explain_errors(app: FastAPI) -> None:
    @app.exception_handler(errors.AsiError)
    def ours(request: Request, error: errors.AsiError) -> JSONResponse:
        return problem(next(status for kind, status in STATUSES.items() if isinstance(error, kind)), str(error))

    @app.exception_handler(RequestValidationError)
    def invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        if first["type"] == "json_invalid" or (first["loc"] == ("body",) and first["type"] != "value_error"):
            return problem(422, "The body must be a JSON object, sent as application/json.", "body")
        field = ".".join(map(str, first["loc"][1:])) or "body"
        return problem(
            422, f"{field}: {'No such field' if first['type'] == 'extra_forbidden' else first['msg']}.", field
        )

    @app.exception_handler(HTTPException)
    def http(request: Request, error: HTTPException) -> JSONResponse:
        response = problem(error.status_code, str(error.detail))
        response.headers.update(error.headers or {})
        return response
