"""Sixty free-text conversations and twenty thumbs, with no right answers, lead to a review that a person can act on.

The model is scripted unless you give --model. The questions are generated, and the thumbs come from the code below.
"""

import argparse
import asyncio
from itertools import product
from pathlib import Path

from script import reply

from agent_self_improvement import Agent
from agent_self_improvement.testing import ScriptedModel

SCRIPTED = "scripted:gardener"
BACKSTORY = "You answer a garden centre's customers. Be brief.\n"
PLANTS = ("fern", "basil", "orchid", "tomato", "cactus", "rose", "lemon tree", "ivy", "mint", "fig")
TROUBLES = ("yellow leaves", "brown tips", "drooping stems", "white spots", "small flies", "no new growth")
ACTIONS = ("water", "move", "cut", "feed", "repot", "spray", "wipe")


def says_what_to_do(answer):
    """What these customers care about. The agent is never told."""
    return any(action in answer.casefold().split() for action in ACTIONS)


def serve_customers(agent):
    for number, (plant, trouble) in enumerate(product(PLANTS, TROUBLES)):
        user = f"customer-{number}"
        run = agent.run(f"My {plant} has {trouble}. What is wrong?", user=user)
        if number % 3 == 0:
            is_good = says_what_to_do(run.output)
            comment = None if is_good else "It does not tell me what to do."
            agent.feedback(run.id, rating=float(is_good), comment=comment, user=user)


async def pick_blind(agent, proposal_id):
    while pair := await agent.picks.next(proposal_id):
        better = {(True, False): "a", (False, True): "b"}.get(
            (says_what_to_do(pair.a), says_what_to_do(pair.b)), "same"
        )
        print(f"  {pair.input}\n    a: {pair.a}\n    b: {pair.b}\n    picked {better}")
        await agent.picks.pick(proposal_id, pair.case_id, better)
    return await agent.picks.weigh(proposal_id)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Where to make the agent.")
    parser.add_argument("--model", default=SCRIPTED)
    parser.add_argument("--base-url")
    options = parser.parse_args()

    print("The model is scripted." if options.model == SCRIPTED else f"The model is {options.model}.")
    clients = {SCRIPTED: ScriptedModel(reply)}
    agent = Agent.create(
        options.folder, options.model, base_url=options.base_url, backstory=BACKSTORY, clients=clients, embeddings=False
    )
    serve_customers(agent)

    print(*agent.improve().reasons, agent.rubric.text, sep="\n\n")
    agent.rubric.confirm()
    outcome = agent.improve()
    print(f"\nVerdict: {outcome.verdict}", *outcome.reasons, sep="\n  ")
    if outcome.verdict != "review":
        return

    print("\nThe code stands in for a person at `asi label PROPOSAL`.")
    outcome = asyncio.run(pick_blind(agent, outcome.proposal_id))
    print(f"\nVerdict: {outcome.verdict}", *outcome.reasons, sep="\n  ")
    print(f"\nTo finish: asi approve {outcome.proposal_id} -C {options.folder}")


if __name__ == "__main__":
    main()
