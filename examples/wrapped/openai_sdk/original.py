import sys

from openai import OpenAI

PROMPT = "Route the ticket. Reply with one word: billing, shipping, returns, account, technical or sales."

client = OpenAI()


def route(ticket: str) -> str:
    messages = [{"role": "system", "content": PROMPT}, {"role": "user", "content": ticket}]
    return client.chat.completions.create(model="gpt-6-luna", messages=messages).choices[0].message.content


if __name__ == "__main__":
    print(route(sys.argv[1]))
