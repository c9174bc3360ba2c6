"""`asi doctor`: tries each part of a set-up in turn."""
