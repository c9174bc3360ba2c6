"""Calling a user's own functions, and what those functions can read while they run."""
