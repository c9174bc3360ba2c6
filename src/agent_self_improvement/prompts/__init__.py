"""Composing, editing and validating prompts."""
