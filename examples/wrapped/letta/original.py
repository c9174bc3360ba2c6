import os
import sys

from letta_client import Letta

AGENT = os.environ["LETTA_AGENT_ID"]

client = Letta()


def route(ticket: str) -> str:
    return client.agents.messages.create(AGENT, input=ticket).messages[-1].content


if __name__ == "__main__":
    print(route(sys.argv[1]))
