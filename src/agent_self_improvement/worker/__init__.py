"""Background work: the worker, and the stored jobs that it does."""
