"""Finds plugins, whether installed or in the agent's folder, and builds a profile's factories."""
