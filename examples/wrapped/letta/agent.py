import os
import sys

from letta_client import Letta

from agent_self_improvement import improvable
from agent_self_improvement.letta import ask_letta

AGENT = os.environ["LETTA_AGENT_ID"]

client = Letta()


@improvable
def route(ticket: str) -> str:
    return ask_letta(client, AGENT, ticket)


if __name__ == "__main__":
    print(route(sys.argv[1]))
