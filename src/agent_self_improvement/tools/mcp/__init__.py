"""Tools that an MCP server provides."""
