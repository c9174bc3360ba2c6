"""The regression check of `asi eval --against`: the files as they stand, beside a git ref or a version."""
