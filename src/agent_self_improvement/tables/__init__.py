"""Reads CSV, JSON, YAML and workbooks as rows of named values. Case files and logs are both read from these."""
