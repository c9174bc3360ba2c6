"""Reading and writing files of cases."""
