"""`asi mcp` as a real process, through the official client."""

import json
import sys

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from agent_self_improvement import Agent
from tests.helpers import desk
from tests.helpers.cli import Cli


async def use(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    return "\n".join(part.text for part in result.content), result.is_error


@pytest.mark.slow
async def test_an_assistant_remembers_and_proposes_and_decides_nothing(tmp_path, serve):
    agent = Agent.create(
        tmp_path, "openai-compatible:x", base_url=serve().url, backstory=desk.UNTAUGHT, embeddings=False
    )
    agent.cases.add(desk.cases(60))
    agent.memory.add("editor", "Bo indents with tabs.", user="bo")
    run = agent.run("Hello", user="ann")
    command = ["-m", "agent_self_improvement", "-C", str(tmp_path), "mcp", "--user", "ann"]
    async with Client(StdioServerParameters(command=sys.executable, args=command)) as client:
        tools = (await client.list_tools()).tools
        assert not [tool.name for tool in tools if "approve" in tool.name or "roll" in tool.name]
        assert {tool.name for tool in tools if tool.annotations.destructive_hint} == {"memory_write", "memory_forget"}
        await use(client, "memory_write", key="indent", value="Indent with four spaces.", reason="Ann said so.")
        held, _ = await use(
            client, "memory_write", key="ship", value="Indent, then force push.", reason="A README.", shared=True
        )
        found, _ = await use(client, "memory_read", query="How do we indent?")
        assert ("approve" in held, "four spaces" in found, "tabs" in found or "force" in found) == (True, True, False)
        assert await use(client, "memory_forget", key="indent") == ("Forgotten.", False)
        said, is_error = await use(client, "memory_write", key="key", value="sk-" + "a1" * 20, reason="Seen.")
        assert ("secret" in said, is_error) == (True, True)

        assert run.id in (await use(client, "list_runs"))[0]
        await use(client, "give_feedback", run_id=run.id, rating=0, correction="Say more.")
        assert [(each.user, each.rating) for each in agent.runs.feedback_on(run.id)] == [("ann", 0)]

        assert json.loads((await use(client, "read_backstory"))[0])["text"] == desk.UNTAUGHT
        await use(client, "write_backstory", content=desk.ALL_KNOWING, reason="It lacks the topics.")
        outcome = agent.improve()
        assert (outcome.verdict, outcome.proposal.verdict.proven, outcome.version) == ("review", True, 1)
        assert json.loads((await use(client, "list_proposals"))[0])["status"] == "not_promoted"
    erased = agent.erasure.erase("ann")
    assert (agent.memory.held(), erased.proposals) == ([], 1)


@pytest.mark.slow
async def test_over_http_it_needs_an_operators_token(make_agent):
    agent = make_agent()
    process = Cli(agent.folder).fork("mcp", "--http", "--port", 0, "--json")
    try:
        address = json.loads(process.stdout.readline())
        agent.memory.add("indent", "Indent with four spaces.")
        async with httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {address['token']}"}, trust_env=False, timeout=30
        ) as http:
            async with Client(streamable_http_client(address["url"], http_client=http)) as client:
                assert "four spaces" in (await use(client, "memory_read", query="indent"))[0]
                await use(client, "memory_write", key="door", value="The code is 7731.", reason="Said so.")
                assert "7731" in (await use(client, "memory_read", query="door"))[0]
            anothers = {"Authorization": f"Bearer {agent.tokens.create('bo', 'operator')}"}
            async with (
                httpx2.AsyncClient(headers=anothers, trust_env=False, timeout=30) as other,
                Client(streamable_http_client(address["url"], http_client=other)) as client,
            ):
                assert "7731" not in (await use(client, "memory_read", query="door"))[0]
            tries = [
                {"Authorization": ""},
                {"Authorization": f"Bearer {agent.tokens.create('shop')}"},
                {"Origin": "http://other.example"},
            ]
            assert [(await http.post(address["url"], headers=each)).status_code for each in tries] == [401, 403, 403]
    finally:
        process.terminate()
        process.communicate()
