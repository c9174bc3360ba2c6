"""The checks that a change must pass, with a file for each. `chain.py` runs them."""
