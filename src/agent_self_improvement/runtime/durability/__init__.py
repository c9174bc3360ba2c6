"""The event log, and how a run stops and resumes from it."""
