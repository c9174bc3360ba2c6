"""What a model may call: functions, built-in tools, MCP servers and sandboxed code."""
