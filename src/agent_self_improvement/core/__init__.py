"""The rules that no profile or plugin can replace."""
