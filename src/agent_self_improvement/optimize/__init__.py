"""Searches for a better version, on learn cases only."""
