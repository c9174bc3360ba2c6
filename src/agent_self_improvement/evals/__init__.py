"""Scores a version on cases."""
