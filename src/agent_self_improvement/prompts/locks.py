"""The sections of a backstory that only the operator can change."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from agent_self_improvement.prompts.sections import Section, section_key, sections_of


@dataclass(frozen=True)
class Locks:
    configured: Sequence[str]
    """`gates.locked_sections`. A heading that is marked as locked counts as listed here."""

    def covering(self, prompt: str) -> list[Section]:
        """The locked sections, and their subsections."""
        sections = sections_of(prompt)
        locked = self._locked(sections)
        return [each for each in sections if any(lock.start <= each.start < lock.end for lock in locked)]

    def unmatched(self, prompt: str) -> list[str]:
        present = {section.key for section in sections_of(prompt)}
        return [name for name in self.configured if section_key(name) not in present]

    def breaches(self, old: str, new: str) -> Iterator[str]:
        before, after = sections_of(old), sections_of(new)
        titles = {section.key: section.title for section in (*self._locked(after), *self._locked(before))}
        was, now = _texts(old, before), _texts(new, after)
        was_locked = {section.key for section in self._locked(before)}
        for key, title in titles.items():
            if key not in was_locked:
                yield f"Only the operator can add a locked section, or lock one: {title!r}."
            elif len(now[key]) < len(was[key]):
                yield (
                    f"The section {title!r} is locked, so it must stay. "
                    "Keep its heading, and close any code fence or comment before it."
                )
            elif len(now[key]) > len(was[key]):
                yield f"The section {title!r} is locked, so no other heading may have its name."
            elif now[key] != was[key]:
                yield f"The section {title!r} is locked, so it must stay word for word, with no new subsection."

    def _locked(self, sections: Sequence[Section]) -> list[Section]:
        keys = {*map(section_key, self.configured), *(section.key for section in sections if section.marked)}
        return [section for section in sections if section.key in keys]


def _texts(prompt: str, sections: Sequence[Section]) -> dict[str, list[list[str]]]:
    """The lines under each name. Blank lines and trailing space are ignored, as models do not preserve them."""
    texts = defaultdict(list)
    for section in sections:
        lines = prompt[section.start : section.end].splitlines()
        texts[section.key].append([line.rstrip() for line in lines if line.strip()])
    return texts
