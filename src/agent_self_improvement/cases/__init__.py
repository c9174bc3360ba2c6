"""The dataset, and its split into learn and held-out cases."""
