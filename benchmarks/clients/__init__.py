"""Real clients against the gateway."""
