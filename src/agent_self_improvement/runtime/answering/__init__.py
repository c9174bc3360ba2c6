"""The ways in which a step gets its answer."""
