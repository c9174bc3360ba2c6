"""What wrong labels and a flooding user cost, and whether labelling only mistakes can make a proof.

    python -m benchmarks.noisy_feedback [FOLDER] [--only clean|noisy|uncleaned|mistakes] [--seed 0]

FOLDER holds `cases.csv` and `test.csv`. Without one, the task is made up and ranked by keywords. The model is scripted:
it copies its nearest example. Runs, feedback, cycles, proofs and scoring are the product's own.
"""

import argparse
import csv
import random
import tempfile
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

from agent_self_improvement import Agent
from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.cases import suspect_labels
from agent_self_improvement.testing import ScriptedModel

WRONG_SHARE, USERS, FLOOD_EVERY = 0.2, 60, 5


def made_up(count, rng, topics=6):
    """Each input has three of its topic's eight words, and two that any topic may have."""

    def case(number):
        topic = number % topics
        words = [f"t{topic}w{word}" for word in rng.sample(range(8), 3)] + [f"any{rng.randrange(200)}" for _ in "ab"]
        return {"input": " ".join(words), "expected": f"topic{topic}"}

    return [case(number) for number in range(count)]


def copy_the_nearest(request):
    shown = [turn.text for turn in request.messages if turn.role == "assistant"]
    return shown[-1] if shown else "No idea."


def feedback_on(cases, rng, *, is_noisy):
    """Each input, its label and who gives it. The operator gives half, and errs as often as anyone."""
    answers = sorted({case["expected"] for case in cases})
    for number, case in enumerate(cases):
        user = f"user{rng.randrange(USERS)}" if rng.random() < 0.5 else None
        is_wrong, wrong = rng.random() < WRONG_SHARE, rng.choice([a for a in answers if a != case["expected"]])
        yield case["input"], wrong if is_noisy and is_wrong else case["expected"], user
        copied = rng.choice(cases)["input"]
        if is_noisy and number % FLOOD_EVERY == 0:
            yield f"{copied} please", answers[0], "flooder"


def open_agent(folder, script, **settings):
    clients = {"scripted": ScriptedModel(script)}
    return Agent.create(folder, "scripted", backstory="Name the topic.", clients=clients, **settings)


def taught(folder, feedback, *, embeddings=False, with_cycles=True):
    """An agent after the traffic, its cycles and one last `improve`. The cap on a user's labels is lifted."""
    agent = open_agent(
        folder,
        copy_the_nearest,
        embeddings=embeddings,
        proposers=["examples"],
        feedback={"trust_end_users": True, "share_cases": True, "labels_a_user": 1_000_000},
        cycles={"enabled": with_cycles, "cooldown_minutes": 0, "calls_a_day": 1_000_000},
        limits={"max_calls": 5000},
        memory={"facts_a_prompt": 0},
    )
    for text, label, user in feedback:
        agent.feedback(agent.run(text, user=user).id, expected=label, user=user)
        wait_for(agent.cycles.run_if_due())
    agent.improve()
    return agent


def equal_candidates(folder, cases, seed, count):
    """Labels only the mistakes, then proposes prompts that each get their own half of the inputs right."""
    right = {case["input"]: case["expected"] for case in cases}

    def half_right(request):
        prompt, asked = request.messages[0].text, request.messages[-1].text
        return right[asked] if random.Random(f"{seed} {prompt} {asked}").random() < 0.5 else "No idea."

    agent = open_agent(folder, half_right, embeddings=False, memory={"facts_a_prompt": 0})
    for text, answer in right.items():
        if (run := agent.run(text)).output != answer:
            agent.feedback(run.id, expected=answer)
    return [agent.propose(backstory=f"Name the topic, in style {number}.").proposal for number in range(count)]


def read(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def report(arm, task, seed, folder):
    rng = random.Random(seed)
    cases, test = (
        (read(task / "cases.csv"), read(task / "test.csv")) if task else (made_up(400, rng), made_up(300, rng))
    )
    if arm == "mistakes":
        proposals = equal_candidates(folder, cases[:200], seed, 20)
        seeming = sum(each.verdict.experiment.learn.gain for each in proposals) / len(proposals)
        proven = sum(each.verdict.proven for each in proposals)
        return f"{proven} of {len(proposals)} equal candidates proven, though they seem {seeming:.0%} better"
    with patch.object(suspect_labels, "among", return_value=[]) if arm == "uncleaned" else nullcontext():
        agent = taught(folder, feedback_on(cases, rng, is_noisy=arm != "clean"), embeddings=bool(task))
        doubted = len(agent.cases.doubted())
    card, calls = agent.eval(test), sum(cycle.usage.calls for cycle in agent.cycles.list(1000))
    changes = "".join(f"\n  {each.status}: {each.rationale}" for each in reversed(agent.proposals.list()))
    return (
        f"{card.score:.1%} of {card.cases}; {doubted} of {agent.status.learn_cases} learn cases set aside; "
        f"{calls:,} calls in cycles{changes}"
    )


def main():
    arms = ("clean", "noisy", "uncleaned", "mistakes")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path, nargs="?")
    parser.add_argument("--only", choices=arms)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for arm in [options.only] if options.only else arms:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{arm}: {report(arm, options.task, options.seed, Path(folder))}", flush=True)


if __name__ == "__main__":
    main()
