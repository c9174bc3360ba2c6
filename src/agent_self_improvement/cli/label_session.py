"""Asks a person for labels and picks, one at a time. Each is stored as it is given."""

from collections.abc import Collection, Sequence

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.agent import Agent
from agent_self_improvement.cli.output.terminal import advise, say, table
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.text import counted, shorten
from agent_self_improvement.feedback.label_queue import LabelRequest
from agent_self_improvement.proposals.blind_picks import BlindPair

QUIT = "quit"
TURNS_SHOWN = 4


def label_runs(agent: Agent, requests: Sequence[LabelRequest]) -> None:
    if not requests:
        say("No run waits for a label. Runs come from `asi run`, your own code, or `asi runs import FILE`.")
        return
    given = 0
    for number, request in enumerate(requests, 1):
        say(f"\n{number} of {len(requests)} · {request.run_id} · {request.why}", "dim")
        table(None, [("input", request.input), ("answer", request.output)])
        question = "Is it good?" if request.wants == "rating" else "Is it right?"
        if (choice := _choose(question, ("yes", "no", "skip"))) == QUIT:
            break
        if choice != "skip":
            given += _label(agent, request, is_good=choice == "yes")
    say(f"\nStored {counted(given, 'label')}. Next: `asi label` for more, or `asi improve`.")


def pick_pairs(agent: Agent, proposal_id: str) -> None:
    say("You are not told which version gave which answer. On held-out cases, all your picks count as one test.", "dim")
    while pair := wait_for(agent.picks.next(proposal_id)):
        show_pair(pair)
        if (choice := _choose("Which is better?", ("a", "b", "same"))) == QUIT:
            return
        wait_for(agent.picks.pick(proposal_id, pair.case_id, choice))


def show_pair(pair: BlindPair) -> None:
    say(f"\n{pair.case_id} · at most {pair.left} to go", "dim")
    earlier = [(turn.role, shorten(turn.text, 300)) for turn in pair.history[-TURNS_SHOWN:] if turn.text]
    table(None, [*earlier, ("input", pair.input)])
    table(("a", "b"), [(pair.a, pair.b)], unbroken=0)


def _label(agent: Agent, request: LabelRequest, *, is_good: bool) -> bool:
    """A right answer is stored without a rating. These runs are the hard ones, and would look like a regression."""
    try:
        if request.wants == "rating":
            agent.feedback(request.run_id, rating=float(is_good), comment=None if is_good else _ask("Why not?"))
        elif expected := request.output if is_good else _ask("The right answer, if you know it:"):
            agent.feedback(request.run_id, expected=expected)
        else:
            agent.feedback(request.run_id, rating=float(is_good))
    except InputError as error:
        advise(f"Not stored. {error}", "yellow")
        return False
    return True


def _choose(question: str, choices: Collection[str]) -> str:
    """Accepts any prefix of a choice. The end of the input quits."""
    choices = (*choices, QUIT)
    while (typed := _ask(f"{question} {', '.join(f'[{each[0]}]{each[1:]}' for each in choices)}:")) is not None:
        if typed and (matches := [each for each in choices if each.startswith(typed.casefold())]):
            return matches[0]
        say("Type one of the letters in brackets.", "yellow")
    return QUIT


def _ask(question: str) -> str | None:
    say(f"{question} ", "bold", end="")
    try:
        return input().strip()
    except EOFError:
        say()
        return None
