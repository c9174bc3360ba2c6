"""The shop's tools. `refund` really does something, so `eval` and `improve` never run it."""

from pathlib import Path
from typing import Literal

from agent_self_improvement import RunContext, tool

REFUNDS = Path(__file__).with_name("refunds.log")


@tool(stand_in="Refunded.")
def refund(order: int, reason: Literal["damaged", "wrong_item", "unwanted"], context: RunContext) -> str:
    """Refund an order."""
    with REFUNDS.open("a") as log:
        log.write(f"order {order}, {reason}, asked for by {context.user}\n")
    return "Refunded."


@tool(read_only=True)
def track(order: int) -> str:
    """Say where an order is."""
    return "Out for delivery." if order % 2 else "At the depot."
