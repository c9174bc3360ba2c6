"""The commands. Each parses its arguments, calls the Agent and prints."""
