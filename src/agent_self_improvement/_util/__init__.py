"""Files, processes and the event loop."""
