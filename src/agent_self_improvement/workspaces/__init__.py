"""Clean copies of the agent's folder, and the commands that run in them."""
