"""Reads a reference to a tool: a built-in name, `module:function` or `mcp:SERVER.TOOL`."""

MCP_PREFIX = "mcp:"


def names_a_function(reference: str) -> bool:
    return ":" in reference and not reference.startswith(MCP_PREFIX)


def tool_name(reference: str) -> str:
    """What the model calls the tool that a reference names."""
    source, new_name = split_new_name(reference)
    return new_name or source.rpartition(":")[2].rpartition(".")[2]


def split_new_name(reference: str) -> tuple[str, str | None]:
    """An MCP tool may be renamed, as in `mcp:wiki.search as search_wiki`."""
    match reference.split():
        case [source, "as", name] if source.startswith(MCP_PREFIX):
            return source, name
        case _:
            return reference, None
