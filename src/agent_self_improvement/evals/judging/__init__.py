"""Comparing versions on inputs that have no right answer."""
