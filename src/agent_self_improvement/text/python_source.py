"""Reading Python that a model wrote, without running it."""

import ast
import re

MAX_CHARACTERS = 50_000


def unfenced(code: str) -> str:
    """Models often wrap code as Markdown."""
    fenced = re.fullmatch(r"\s*```\w*\n(.*?)\n?```\s*", code, re.DOTALL)
    return fenced[1] if fenced else code


def parse_python(code: str) -> ast.Module:
    """Raises ValueError."""
    if len(code) > MAX_CHARACTERS:
        raise ValueError(f"the code is over {MAX_CHARACTERS:,} characters")
    try:
        return ast.parse(code)
    except SyntaxError as error:
        raise ValueError(f"the code does not parse, at its line {error.lineno}: {error.msg}") from None
    except (RecursionError, MemoryError):
        raise ValueError("the code is nested too deeply") from None
