"""Operating an agent: the worker, status, retention, erasure and exports."""
