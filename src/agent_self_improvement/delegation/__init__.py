"""Sub-agents, saved workflows, epics and tasks."""
