"""A conversation's earlier turns, and their summaries."""
