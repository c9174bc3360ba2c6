"""Asks a person for labels and picks, one at a time. Each is stored as it is given."""

from collections.abc import Collection, Sequence

from agent_self_improvement._util.loop import wait_for
from agent_self_improvement.agent import Agent
from agent_self_improvement.cli.output.terminal import advise, say, table, watching
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.feedback.label_queue import LabelRequest
from agent_self_improvement.proposals.blind_picks import BlindPair
from agent_self_improvement.text.formatting import as_text, counted, shorten

QUIT, UNDO = "quit", "undo"
TURNS_SHOWN = 4


def label_runs(agent: Agent, requests: Sequence[LabelRequest]) -> None:
    if not requests:
        say("No run waits for a label. Runs come from `asi run`, your own code, or `asi runs import FILE`.")
        return
    given = 0
    for number, request in enumerate(requests, 1):
        say(f"\n{number} of {len(requests)} · {request.run_id} · {request.why}", "dim")
        table(None, [*_earlier(request.history), ("input", request.input), ("answer", request.output)])
        question = "Is it good?" if request.wants == "rating" else "Is it right?"
        if (choice := _choose(question, ("yes", "no", "skip"))) == QUIT:
            break
        if choice != "skip":
            given += _label(agent, request, is_good=choice == "yes")
    say(f"\nStored {counted(given, 'label')}. Next: `asi label` for more, or `asi improve`.")


def next_pair(agent: Agent, proposal_id: str, *, estimate: bool) -> BlindPair | None:
    with watching() as progress:
        return wait_for(agent.picks.next(proposal_id, estimate=estimate, progress=progress))


def pick_pairs(agent: Agent, proposal_id: str, *, estimate: bool) -> BlindPair | None:
    """Returns the pair that still waits, if the person quits before the end."""
    can_undo = False
    while True:
        if pair := next_pair(agent, proposal_id, estimate=estimate):
            if not pair.picked:
                say("You see only the answers that differ, and not which version gave which.", "dim")
            _show_pair(pair)
            choice = _choose("Which is better?", ("a", "b", "same", "neither", *[UNDO] * bool(pair.picked)))
        elif can_undo:
            choice = _ask("That was the last pair. Press Enter for the verdict, or type u to undo your pick:") or QUIT
            choice = UNDO if UNDO.startswith(choice.casefold()) else QUIT
        else:
            return None
        if choice == QUIT:
            return pair
        try:
            if choice == UNDO:
                wait_for(agent.picks.undo(proposal_id))
            elif pair:
                wait_for(agent.picks.pick(proposal_id, pair.case_id, choice))
            can_undo = choice != UNDO
        except InputError as error:
            advise(str(error), "yellow")


def show_pause(proposal_id: str, pair: BlindPair, *, was_shown: bool) -> None:
    if not was_shown:
        _show_pair(pair)
    say(f"\n{counted(pair.picked, 'pick')} stored. The tally stays hidden until the end, to keep your picks blind.")
    label = f"asi label {proposal_id}"
    table(None, [("Carry on", label), ("Undo", f"{label} --undo"), ("Verdict so far", f"{label} --weigh")], unbroken=2)


def _show_pair(pair: BlindPair) -> None:
    say(f"\nPick {pair.picked + 1} · {pair.case_id} · {counted(pair.left - 1, 'input')} not used yet", "dim")
    variables = [(name, shorten(as_text(value), 300)) for name, value in pair.variables.items()]
    results = [(f"{each.name} gave", shorten(as_text(each.result), 300)) for each in pair.recordings]
    table(None, [*_earlier(pair.history), *variables, ("input", pair.input), *results])
    table(("a", "b"), [(pair.a, pair.b)], unbroken=0)


def _earlier(history: Sequence[Message]) -> list[tuple[str, str]]:
    return [(turn.role, shorten(turn.text, 300)) for turn in history[-TURNS_SHOWN:] if turn.text]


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
