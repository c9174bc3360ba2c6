"""Proxies that call the model and store nothing. Each prints its port, and serves until it is stopped.

python benchmarks/team/proxies.py {bare,pydantic-ai} MODEL_URL
"""

import asyncio
import socket
import sys

import httpx2
import uvicorn
from fastapi import FastAPI
from fastapi.responses import JSONResponse

CALLS_AT_ONCE = 8
"""As many as the gateway makes by default."""


def bare(url):
    model = httpx2.AsyncClient(base_url=url, trust_env=False, limits=httpx2.Limits(max_connections=CALLS_AT_ONCE))

    async def complete(body: dict):
        return JSONResponse((await model.post("/chat/completions", json=body)).json())

    return complete


def through_pydantic_ai(url):
    """It calls the model with the gateway's libraries, so the gateway can be no faster."""
    from pydantic_ai.direct import model_request
    from pydantic_ai.messages import ModelRequest
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=url, api_key="none"))
    slots = asyncio.Semaphore(CALLS_AT_ONCE)

    async def complete(body: dict):
        async with slots:
            reply = await model_request(model, [ModelRequest.user_text_prompt(body["messages"][-1]["content"])])
        return JSONResponse({"id": reply.provider_response_id, "choices": [{"message": {"content": reply.text}}]})

    return complete


def main(kind, url):
    app = FastAPI()
    app.post("/v1/chat/completions")({"bare": bare, "pydantic-ai": through_pydantic_ai}[kind](url))
    listener = socket.create_server(("127.0.0.1", 0), backlog=512)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if __name__ == "__main__":
    main(*sys.argv[1:])
