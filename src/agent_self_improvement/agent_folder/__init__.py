"""An agent's folder: where its files are, its settings, and the secrets in its environment."""
