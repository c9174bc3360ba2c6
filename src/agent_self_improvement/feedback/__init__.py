"""Ratings, corrections, the labelling queue and trends."""
