"""A shop as an environment, and models that play its clerk and its customers."""

import re

from agent_self_improvement.testing import call

SOURCE = """
import pathlib

LOG = pathlib.Path(__file__).with_name("lives.log")

def note(word):
    with LOG.open("a") as log:
        log.write(word + "\\n")

class Shop:
    def __init__(self, case):
        self.orders = {str(number): "open" for number in range(100)} | case.variables.get("orders", {})
        note("made")

    def status(self, order: str) -> str:
        \"\"\"Say what state an order is in.\"\"\"
        return self.orders[order]

    def cancel(self, order: str) -> str:
        \"\"\"Cancel an order.\"\"\"
        if self.orders[order] != "open":
            raise ValueError("It is not open.")
        self.orders[order] = "cancelled"
        return "cancelled"

    def state(self):
        return {"orders": self.orders}

    def close(self):
        note("closed")
"""


def cancels(order):
    return [{"name": "cancel", "arguments": {"order": str(order)}}]


def conversation(order=7, **fields):
    return {"input": "Cancel my order", "follow_ups": [f"It is {order}"], "expected_calls": cancels(order), **fields}


def scenario(order=7, **fields):
    return {"scenario": f"You want order {order} cancelled. SECRET", "expected_calls": cancels(order), **fields}


def clerk(request):
    last = request.messages[-1]
    if last.role == "tool":
        return f"Order {request.messages[-2].calls[-1].arguments['order']}: {last.text}"
    if found := re.search(r"\d+", last.text):
        return call("status" if "?" in last.text else "cancel", order=found[0])
    return "Which order?"


def customer(request):
    if len(request.messages) == 2:
        return "Cancel my order"
    if request.messages[-1].text == "Which order?":
        return "It is " + re.search(r"order (\d+)", request.messages[0].text)[1]
    return "Thanks! ###STOP###"


def lives(agent):
    return (agent.folder / "lives.log").read_text().split()
