"""The regression check: the files as they stand, beside a git ref or a version."""
