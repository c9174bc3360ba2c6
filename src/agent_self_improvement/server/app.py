"""Puts the routes, the guard and the page together."""

import json
from collections.abc import Callable, Collection
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from agent_self_improvement.agent import Agent
from agent_self_improvement.contracts.errors import InfrastructureError, StoreError
from agent_self_improvement.server.access_log import AccessLog
from agent_self_improvement.server.advice import WordedResponse
from agent_self_improvement.server.common import TheAgent, require_operator
from agent_self_improvement.server.gateway import routes as gateway
from agent_self_improvement.server.guard import MOST_BYTES, Guard, Keyring, known_as
from agent_self_improvement.server.jobs import Jobs
from agent_self_improvement.server.problems import Problem, explain_errors
from agent_self_improvement.server.routes import (
    canvas,
    cases,
    conversations,
    drafts,
    insights,
    jobs,
    logs,
    memory,
    otlp,
    oversight,
    plans,
    proposals,
    questions,
    results,
    runs,
    versions,
)

PAGE = Path(__file__).with_name("static")
VIEWS = (
    "inbox",
    "insights",
    "jobs",
    "canvas",
    "runs",
    "chat",
    "versions",
    "memory",
    "backstory",
    "cases",
    "results",
    "tasks",
    "audit",
    "access",
)


def create_api() -> FastAPI:
    """Builds the routes without an agent, which is enough to generate the OpenAPI document."""
    app = FastAPI(
        title="agent-self-improvement",
        version=version("agent-self-improvement"),
        openapi_url=None,
        default_response_class=WordedResponse,
        generate_unique_id_function=lambda route: route.name,
        responses={"4XX": {"model": Problem}, 503: {"model": Problem}},
    )
    documented = [Depends(HTTPBearer(auto_error=False))]  # The guard has checked it by then.
    app.include_router(gateway.router, prefix="/v1", dependencies=documented)  # Routes are tried in order.
    app.include_router(runs.for_applications, prefix="/api", dependencies=documented)
    for part in (
        runs,
        logs,
        conversations,
        questions,
        canvas,
        plans,
        drafts,
        proposals,
        versions,
        jobs,
        cases,
        results,
        memory,
        insights,
        oversight,
    ):
        app.include_router(part.router, prefix="/api", dependencies=documented)
    app.include_router(otlp.router, prefix="/v1", dependencies=documented)
    explain_errors(app)

    @app.get("/api/openapi.json", include_in_schema=False, dependencies=[Depends(require_operator)])
    @app.get("/openapi.json", include_in_schema=False, dependencies=[Depends(require_operator)])
    def describe() -> dict[str, Any]:
        return app.openapi()

    @app.get("/healthz")
    async def check_health() -> dict[str, bool]:
        return {"ok": True}

    @app.get("/readyz")
    async def check_readiness(agent: TheAgent) -> dict[str, bool]:
        """503 while the store does not answer, and once the server has begun to stop."""
        if app.state.is_closing():
            raise InfrastructureError("The server is stopping.")
        try:
            await agent.browse.check()
        except StoreError:  # Its message names the database, and this route is open to anyone.
            raise StoreError("The store is not answering.") from None
        return {"ok": True}

    return app


def create_app(
    agent: Agent, secret: str, hosts: Collection[str] = (), is_closing: Callable[[], bool] = lambda: False
) -> FastAPI:
    app, keyring = create_api(), Keyring(agent.tokens, secret)
    app.state.agent, app.state.keyring, app.state.is_closing = agent, keyring, is_closing
    app.state.jobs = Jobs(agent)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MOST_BYTES)
    app.add_middleware(Guard, keyring=keyring, hosts=known_as(hosts))
    app.add_middleware(AccessLog)
    app.mount("/assets", StaticFiles(directory=PAGE / "assets"))

    async def show_page() -> FileResponse:
        return FileResponse(PAGE / "index.html")

    for path in ("/", *(f"/{view}{rest}" for view in VIEWS for rest in ("", "/{rest:path}"))):
        app.add_api_route(path, show_page, include_in_schema=False)
    return app


if __name__ == "__main__":  # The page's types are generated from this.
    print(json.dumps(create_api().openapi()))
