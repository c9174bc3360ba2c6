"""Runs one task. Start with `kernel.py`, then `tool_loop.py` and `toolbox.py`."""
