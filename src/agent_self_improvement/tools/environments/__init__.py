"""Environments: a class of the user's own, whose methods answer tool calls and keep state."""
