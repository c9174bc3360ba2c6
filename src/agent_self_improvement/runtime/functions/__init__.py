"""A user's own function as the agent: calling it, and logging, pricing and limiting the calls that it makes."""
