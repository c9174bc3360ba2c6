"""Stored and imported runs."""
