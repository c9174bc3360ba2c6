"""Tells what each column of a file of conversations holds, from its name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from agent_self_improvement.contracts.errors import InputError, unknown
from agent_self_improvement.tables.rows import VARIABLE
from agent_self_improvement.text.formatting import shorten
from agent_self_improvement.text.words import bare, same_name

SYNONYMS = {
    "input": "question, prompt, query, request, instruction, utterance, human, user message, user input",
    "output": "answer, response, completion, reply, assistant, bot, assistant message, bot response, model output",
    "messages": "conversations, turns, dialogue, chat, transcript, traj, trajectory",
    "role": "from, speaker, sender, author",
    "content": "text, message, value, body, parts",
    "conversation": "conversation id, session, session id, thread, thread id, chat id, dialogue id",
    "position": "turn, turn index, turn number, message index, sequence",
    "user": "user id, user name, user email, end user, customer, customer id",
    "time": "timestamp, date, datetime, created, created at, sent at, started at",
    "rating": "score, stars, thumb, thumbs, thumbs up, vote, liked, helpful, user rating, reward",
    "feedback": "user feedback",
    "comment": "comments, feedback comment, feedback text, note, notes",
    "correction": "corrections",
    "expected": "expected output, expected answer, correct answer, right answer, ideal, reference, ground truth",
    "completed": "task completed, resolved",
    "outcome": "late outcome",
}
_ROLES = {bare(name): role for role, names in SYNONYMS.items() for name in (role, *names.split(","))}


@dataclass(frozen=True)
class Headings:
    chosen: Mapping[str, str]
    """The user's own choice of a column for a role. An empty name says that there is none."""

    def __post_init__(self) -> None:
        for role in self.chosen.keys() - SYNONYMS.keys():
            raise unknown("column role", role, SYNONYMS)

    def role(self, name: str) -> str:
        for role, column in self.chosen.items():
            if column and same_name(column, name):
                return role
        role = _ROLES.get(bare(name), VARIABLE)
        return VARIABLE if role in self.chosen else role

    def roles(self, names: Sequence[str]) -> dict[str, str]:
        """For a header, which must have one of the shapes."""
        columns = self.columns(names)
        # A column named `conversation` may hold the messages themselves.
        if (
            not any(columns.keys() >= shape for shape in _SHAPES)
            and bare(columns.get("conversation", "")) != "conversation"
        ):
            raise self.shapeless(names)
        return {name: role for role, name in columns.items()}

    def columns(self, names: Sequence[str]) -> dict[str, str]:
        """The name for each role that is there."""
        columns: dict[str, str] = {}
        for name in names:
            role = self.role(name)
            if role != VARIABLE and (rival := columns.setdefault(role, name)) != name:
                raise InputError(
                    f"{rival!r} and {name!r} could each be the {role}. Choose with `columns={{{role!r}: 'NAME'}}`.",
                    code="ambiguous_column",
                    columns=[rival, name],
                )
        if "output" in columns and not columns.keys() & {"input", "messages"}:
            if "content" in columns:
                columns["input"] = columns.pop("content")
            elif bare(columns.get("user", "")) == "user" and "user" not in self.chosen:
                columns["input"] = columns.pop("user")
        return columns

    def shapeless(self, names: Sequence[str]) -> InputError:
        return InputError(
            f"found {shorten(', '.join(map(repr, names)), 200)}, and need an input and an output, a list of messages, "
            "or a conversation id with a role and content. Name a column as in `columns={'output': 'NAME'}`.",
            code="missing_column",
        )


_SHAPES = ({"input", "output"}, {"messages"}, {"conversation", "role", "content"})
