"""Choosing the examples, facts and history that enter a prompt."""
