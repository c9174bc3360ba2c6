"""One version on one case: the rollout, its environment and its user."""
