import asyncio
import sys

from pydantic_ai import Agent

PROMPT = "Route the ticket. Reply with one word: billing, shipping, returns, account, technical or sales."

router = Agent("openai:gpt-6-luna")


async def route(ticket: str) -> str:
    result = await router.run(ticket, instructions=PROMPT)
    return result.output


if __name__ == "__main__":
    print(asyncio.run(route(sys.argv[1])))
