"""Finds what a follow-up such as "And how much is that?" is about, so that its correction applies only there."""

from collections.abc import Sequence

from agent_self_improvement.contracts.llm import Message
from agent_self_improvement.contracts.stored.memory import Fact
from agent_self_improvement.text.terms import terms_of
from agent_self_improvement.text.words import words

_REFERRING = frozenset(
    words(
        "it its that this these those they them their one ones he him his she her there same "
        "ça cela celui celle ceux eso esto ése ello isso isto quello quella questo questa dies dieses davon dafür dat "
        "это этот эта тот он она оно они वह यह इसका उसका इसकी उसकी هذا هذه ذلك 它 这 這 那 그것 그거 그건 이거 이건"
    )
)
_REFERRING_IN_JAPANESE = ("それ", "その", "これ", "この", "あれ", "あの")
_CONTINUING = frozenset(words("and et und y e и और"))


def subject_of(text: str, history: Sequence[Message]) -> str:
    """Returns the last user turn that does not refer back. Empty if this text does not refer back either."""
    earlier = [turn.text for turn in reversed(history) if turn.role == "user"]
    if not (earlier and _refers_back(text)):
        return ""
    return next((turn for turn in earlier if not _refers_back(turn)), earlier[0])


def may_apply(fact: Fact, text: str, history: Sequence[Message] = ()) -> bool:
    """Whether the text is about the fact's subject: it has all the subject's terms, or some and no new ones.

    So a correction about a blue kettle is not recalled for a red one.
    """
    if not fact.subject:
        return True
    subject, asked = terms_of(fact.subject), terms_of(f"{subject_of(text, history)} {text}")
    return subject <= asked or bool(subject & asked and asked <= subject | terms_of(fact.searchable_text))


def _refers_back(text: str) -> bool:
    if len(terms_of(text)) <= 1 or any(each in text for each in _REFERRING_IN_JAPANESE):
        return True
    said = words(text)
    return not (_REFERRING.isdisjoint(said) and _CONTINUING.isdisjoint(said[:1]))
