"""How a user shows that an answer was bad: by feedback, by correcting the agent, or by asking again."""

import re
from collections.abc import Hashable, Sequence, Set

from agent_self_improvement.contracts.cases import Reception
from agent_self_improvement.contracts.runs import Feedback, Run, heard_on
from agent_self_improvement.contracts.stored.insights import Symptom
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.text.words import keywords

FEWEST_WORDS, ALIKE = 3, 0.7
LONGEST_COMPLAINT = 400

_CORRECTION = re.compile(
    r"(?i)\b(?:that(?:'s| is) (?:wrong|incorrect|not (?:right|correct|true|it))|not what i (?:asked|meant|said|wanted)"
    r"|i (?:already|just) (?:said|told you|gave you)|you(?:'re| are) (?:wrong|mistaken|not listening)"
    r"|you (?:misunderstood|did(?:n't| not) answer))|^\W*no\W+i (?:said|meant|asked)\b"
)


def are_alike(one: Set[Hashable], other: Set[Hashable]) -> bool:
    return len(one & other) >= ALIKE * max(len(one | other), 1)


def in_next_message(message: str, following: str) -> Symptom | None:
    if _CORRECTION.search(following.replace("\u2019", "'")):
        return "corrected"
    said, again = {*keywords(message)}, {*keywords(following)}
    has_other_numbers = any(char.isdigit() for word in said ^ again for char in word)
    is_alike = len(said) >= FEWEST_WORDS and are_alike(said, again)
    return "repeated" if is_alike and not has_other_numbers else None


def in_feedback(run: Run, feedback: Sequence[Feedback]) -> Symptom | None:
    reception, heard = reception_of(run, feedback), heard_on(run, feedback)
    if reception.rating is not None and reception.is_disliked:
        return "disliked"
    if any(each.corrects(run) for each in heard):
        return "corrected"
    return "disliked" if reception.is_disliked else None


def reception_of(run: Run, feedback: Sequence[Feedback]) -> Reception:
    """The operator's rating overrides the user's."""
    heard = sorted(heard_on(run, feedback), key=lambda each: each.user is None)
    marks = [each.mark for each in heard if each.mark is not None]
    texts = (text for each in heard if each.user in (None, run.user) for text in (each.comment, each.correction))
    comment = shorten(" ".join(dict.fromkeys(filter(None, texts))), LONGEST_COMPLAINT)
    return Reception(answer="", rating=marks[-1] if marks else None, comment=comment)
