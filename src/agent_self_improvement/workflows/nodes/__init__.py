"""The built-in types of step. Each is one file, and one entry point in `pyproject.toml`."""
