"""Reading files of past conversations."""
