"""Frozen records and the Protocols between the parts. Nothing here does I/O."""
