"""Reads a tracing product's named scores as ratings. A score such as `toxicity` is none, so the name decides."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from agent_self_improvement.capture.transcripts import Remark
from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.text.words import bare
from agent_self_improvement.traces.log_files import scales

_RATINGS = (
    re.compile("feedback|thumb|rating|vote|stars|csat|satisf|like|userscore|^score$"),
    re.compile("helpful|useful|correct|accura|quality|success|reward"),
)
"""A person's opinion goes before a grade."""
_REVERSED = re.compile("(?:dis|un|in|not)(?:satisf|like|helpful|useful|correct|accura|success)|(?<!up)down|correction")


@dataclass(frozen=True)
class LoggedScore:
    place: str
    name: str
    value: str
    comment: str = ""
    trace: str = ""
    session: str = ""


def read_scores(
    scores: Sequence[LoggedScore], chosen: str | None, scale: str | None, notes: list[str], seen: dict[str, str]
) -> dict[tuple[str, str], Remark]:
    """One remark for each trace, or for each session that is scored as a whole. The keys are those two ids."""
    by_name = defaultdict(list)
    for score in scores:
        by_name[score.name].append(score)
    names = _rating_names([name for name, own in by_name.items() if any(it.value for it in own)], chosen)
    ratings = {name: _ratings(by_name[name], scale, notes) for name in names}
    seen |= {name: "rating" if name in names else "ignored" for name in by_name if name != "comment"}
    if not names and chosen is None and (unused := [name for name, role in seen.items() if name in by_name]):
        notes.append(
            f"No score was read as the rating. If a high {unused[0]!r} is good, give `columns={{'rating': 'NAME'}}`."
        )
    said = defaultdict[tuple[str, str], dict[str, object]](dict)
    places = {}
    # The best name comes last, so that its rating is the one that stays.
    for score in (*(it for it in scores if not it.value), *(it for name in names[::-1] for it in by_name[name])):
        key = (score.trace, "") if score.trace else ("", score.session)
        if score.value and (rating := ratings[score.name][score.value]) is not None:
            said[key]["rating"] = rating
        if score.comment and score.comment not in (earlier := str(said[key].get("comment", ""))):
            said[key]["comment"] = f"{earlier} {score.comment}".strip()
        places[key] = score.place
    return {key: Remark(places[key], fields) for key, fields in said.items() if fields}


def _rating_names(names: Sequence[str], chosen: str | None) -> list[str]:
    if chosen is None:
        upright = [name for name in names if not _REVERSED.search(bare(name).replace("updown", ""))]
        return [*dict.fromkeys(name for pattern in _RATINGS for name in upright if pattern.search(bare(name)))]
    found = [name for name in names if bare(name) == bare(chosen)]
    if chosen and names and not found:
        raise InputError(
            f"no score is named {chosen!r}. Give one of {', '.join(map(repr, names))} in `columns=`.",
            code="missing_column",
        )
    return found


def _ratings(scores: Sequence[LoggedScore], scale: str | None, notes: list[str]) -> Mapping[str, float | None]:
    cells = {score.value: score.place for score in reversed(scores) if score.value}
    try:
        return scales.ratings(cells, scale, notes)
    except InputError as error:
        raise error.at(f"the score {scores[0].name!r}") from None
