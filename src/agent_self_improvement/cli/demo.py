"""`asi demo`: the whole loop on a small real model. It uses only what any user's program can."""

import shutil
from itertools import count
from pathlib import Path

from agent_self_improvement import profiles
from agent_self_improvement.agent import Agent
from agent_self_improvement.cli.output.proposals import show_outcome
from agent_self_improvement.cli.output.terminal import say, watching
from agent_self_improvement.contracts.errors import AsiError
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.views.proposals import OutcomeView

TASK = Path(__file__).with_name("demo_task")
NEW_TICKETS = {
    "The courier says my parcel was delivered, but there is nothing at my door.": "shipping",
    "These boots pinch. Can I send them back?": "returns",
    "I forgot my password and the reset email never comes.": "account",
}
LONGEST_LABEL_TOKENS = 16
OUTDATED = "Returns and exchanges go to shipping. Trouble with a password or a login goes to technical.\n"
"""A capable model routes tickets well from the start, so its prompt gets what real ones have: rules that once held."""


def run_demo(
    parent: Path, directory: Path | None, model: str | None, base_url: str | None, writer: str | None
) -> dict[str, object]:
    model = model or profiles.LOCAL.model
    is_smallest = model == profiles.LOCAL.model
    folder = parent / directory if directory else _unused(parent)
    agent = _set_up(folder, model, base_url, writer, is_smallest=is_smallest)
    _heading("1. Before: version 1 meets three tickets that are not among its cases")
    before = _ask(agent)

    _heading("2. Proposal and proof: asi improve")
    with watching() as progress:
        # An edit is the plainest fix, but the smallest model can neither write nor follow one.
        outcome = None if is_smallest else agent.improve(only="backstory", progress=progress)
        if not (outcome and outcome.proposal):
            outcome = agent.improve(progress=progress)
    show_outcome(outcome, agent)
    result = dict(OutcomeView.of(outcome)) | {"folder": agent.folder, "before": before}
    if outcome.proposal:
        result["report"] = report = agent.folder / "report.html"
        agent.reports.write(agent.reports.get(outcome.proposal_id), report)
    if outcome.verdict == "approved":
        _heading(f"3. After: version {outcome.version} meets the same tickets")
        result["after"] = _ask(agent)
        _heading("4. Rollback: asi rollback")
        say(f"Version {agent.rollback().version} is active again.")
        result["rolled_back"] = _ask(agent, limit=1)

    _heading("Your turn")
    if "report" in result:
        say(f"The report is {result['report']}")
    again = f"asi rollback {outcome.version}" if outcome.verdict == "approved" else "asi proposals"
    commands = (f"cd {agent.folder}", again, 'asi run "Where is my order?"', "asi serve")
    say("\n  ".join(("The agent is yours to play with:", *commands)))
    if is_smallest:
        say("To watch a capable model edit its prompt: asi demo --model PROVIDER:NAME")
    return result


def _set_up(folder: Path, model: str | None, base_url: str | None, writer: str | None, *, is_smallest: bool) -> Agent:
    # A small model that misses the point rambles, which on a CPU is most of the cost.
    short = {model: {"max_output_tokens": LONGEST_LABEL_TOKENS}} if is_smallest else {}
    backstory = (TASK / "prompt.txt").read_text(encoding="utf-8") + ("" if is_smallest else OUTDATED)
    agent = Agent.create(folder, model, backstory=backstory, base_url=base_url, proposer_model=writer, models=short)
    imported = agent.cases.add(shutil.copy(TASK / "tickets.csv", folder))
    say(f"An agent on {model} routes a shop's support tickets. Its prompt:\n\n  {backstory.strip()}\n")
    say(
        f"It has {imported.added} tickets, all model-written and model-labelled: "
        f"{imported.learn} to learn from, and {imported.heldout} held out."
    )
    return agent


def _ask(agent: Agent, limit: int | None = None) -> list[dict[str, str]]:
    answers = []
    for ticket, team in list(NEW_TICKETS.items())[:limit]:
        run = agent.run(ticket)
        if run.error:
            raise AsiError(run.error)
        mark = "right" if run.output.strip().casefold() == team else f"wrong: it is {team}"
        say(f"  {ticket}\n    -> {shorten(run.output, 70)}  ({mark})")
        answers.append({"input": ticket, "expected": team, "output": run.output})
    return answers


def _heading(text: str) -> None:
    say(f"\n{text}", "bold cyan")


def _unused(parent: Path) -> Path:
    names = (f"asi-demo-{number}" if number > 1 else "asi-demo" for number in count(1))
    return next(parent / name for name in names if not (parent / name).exists())
