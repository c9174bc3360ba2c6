"""The table of results: how a version did on each stored case, alone or beside another version."""
