"""The report on a proposal, in each of its formats."""
