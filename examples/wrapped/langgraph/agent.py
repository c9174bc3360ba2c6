import sys
from typing import TypedDict

from langgraph.graph import START, StateGraph
from openai import OpenAI

from agent_self_improvement import improvable, pinned_prompt

TIDY = "Repeat the ticket without its greeting and its signature."
PROMPT = "Route the ticket. Reply with one word: billing, shipping, returns, account, technical or sales."

client = OpenAI()


class State(TypedDict):
    ticket: str
    team: str


def ask(opening: list, text: str) -> str:
    messages = [*opening, {"role": "user", "content": text}]
    return client.chat.completions.create(model="gpt-6-luna", messages=messages).choices[0].message.content


def tidy(state: State) -> dict:
    return {"ticket": ask(pinned_prompt("tidy").messages, state["ticket"])}


def choose(state: State) -> dict:
    return {"team": ask(pinned_prompt().messages, state["ticket"])}


graph = StateGraph(State).add_sequence([tidy, choose]).add_edge(START, "tidy").compile()


@improvable(PROMPT, tidy=TIDY)
def route(ticket: str) -> str:
    return graph.invoke({"ticket": ticket})["team"]


if __name__ == "__main__":
    print(route(sys.argv[1]))
