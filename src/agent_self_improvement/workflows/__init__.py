"""Workflow graphs: their YAML, their types of step, and the queue that runs them."""
