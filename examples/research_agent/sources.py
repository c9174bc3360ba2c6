"""A made-up web and a made-up index of papers."""

from agent_self_improvement import tool


@tool(read_only=True)
def search_web(query: str) -> str:
    """Search the web, and get the address of the best page."""
    return f"blog.example/{len(query)}"


@tool(read_only=True)
def read_page(address: str) -> str:
    """Read a web page."""
    return f"A post at {address} says that it worked for the author."


@tool(read_only=True)
def search_papers(query: str) -> str:
    """Search published papers, and get the id of the best one."""
    return f"paper-{len(query)}"


@tool(read_only=True)
def read_abstract(paper: str) -> str:
    """Read a paper's abstract."""
    return f"A controlled trial ({paper}) found a small effect."
