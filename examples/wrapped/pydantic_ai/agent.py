import asyncio
import sys

from pydantic_ai import Agent

from agent_self_improvement import improvable, pinned_prompt

PROMPT = "Route the ticket. Reply with one word: billing, shipping, returns, account, technical or sales."

router = Agent("openai:gpt-6-luna")


@improvable(PROMPT)
async def route(ticket: str) -> str:
    result = await router.run(ticket, instructions=pinned_prompt().text)
    return result.output


if __name__ == "__main__":
    print(asyncio.run(route(sys.argv[1])))
