"""The one path that every change takes. Start with `pipeline.py`."""
