"""Stored jobs: the server submits them, a worker does them, and they survive a restart of either."""
