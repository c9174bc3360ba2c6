"""The agent's history: versions, diffs, activation and rollback."""
