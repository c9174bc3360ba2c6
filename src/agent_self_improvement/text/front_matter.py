"""The block of YAML or TOML that opens a skill or a prompt file. It is for the program that loads the file."""

import re

_FRONT_MATTER = re.compile(r"\ufeff?(?:(---|\+\+\+)[ \t]*\r?\n(?:.*?\n)??\1[ \t]*(?:\r?\n|\Z))?", re.DOTALL)


def split_front_matter(text: str) -> tuple[str, str]:
    """The front matter with any byte order mark, and the body. Together they are the text."""
    found = _FRONT_MATTER.match(text)
    end = found.end() if found else 0
    return text[:end], text[end:]


def body_of(text: str) -> str:
    """What a model is given of a file: no front matter, and plain line ends."""
    return split_front_matter(text)[1].replace("\r\n", "\n")
