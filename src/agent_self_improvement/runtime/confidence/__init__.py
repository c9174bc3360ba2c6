"""How sure a live run is of its answer, and what it does when it is not."""
