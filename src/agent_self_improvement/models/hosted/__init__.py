"""Models behind an HTTP API, through pydantic-ai. Each provider has a module, which imports its SDK."""
