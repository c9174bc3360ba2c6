"""Compares a candidate with the baseline, and says whether a gain is real."""
