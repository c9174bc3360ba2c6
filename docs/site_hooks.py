"""MkDocs hooks that let the same Markdown work in the repository and on the site."""

import re
from pathlib import Path

DOCS = Path(__file__).parent.resolve()
LINK = re.compile(r"\[([^\]]+)\]\((\.\./[^)#]+)[^)]*\)")
CODE_WITH_A_PIPE = re.compile(r"`[^`\n]*\\\|[^`\n]*`")


def on_page_markdown(markdown, page, **_):
    """The site holds only docs/, so a link to another file of the repository becomes that file's path."""

    def relink(link):
        target = (Path(page.file.abs_src_path).parent / link[2]).resolve()
        if target.is_relative_to(DOCS) or not target.exists():  # The strict build reports a missing one.
            return link[0]
        return f"{link[1]} (`{target.relative_to(DOCS.parent)}` in the repository)"

    # GitHub needs a pipe escaped even inside a table's code span. MkDocs would show the backslash.
    return CODE_WITH_A_PIPE.sub(lambda code: code[0].replace("\\|", "|"), LINK.sub(relink, markdown))
