"""`asi reflect`: draws facts, procedures and saved workflows from past runs."""
