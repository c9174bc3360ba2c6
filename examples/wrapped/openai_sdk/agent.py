import sys

from openai import OpenAI

from agent_self_improvement import improvable, pinned_prompt

PROMPT = "Route the ticket. Reply with one word: billing, shipping, returns, account, technical or sales."

client = OpenAI()


@improvable(PROMPT)
def route(ticket: str) -> str:
    messages = [*pinned_prompt().messages, {"role": "user", "content": ticket}]
    return client.chat.completions.create(model="gpt-6-luna", messages=messages).choices[0].message.content


if __name__ == "__main__":
    print(route(sys.argv[1]))
