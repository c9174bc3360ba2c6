"""Plumbing that does I/O, and so has no place in `contracts`. Every layer above may use it."""
