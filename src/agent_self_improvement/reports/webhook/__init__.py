"""Tells people, by one webhook, that something needs them."""
