"""Plumbing that does I/O, and so has no place in `contracts`. Any layer may use it."""
