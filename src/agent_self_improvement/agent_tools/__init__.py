"""The tools with which the agent sees and changes itself."""
