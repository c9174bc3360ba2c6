"""Reads OpenTelemetry spans: those of a user's own function as it runs, and those that are received or imported."""
