"""Files, text, processes and the event loop."""
