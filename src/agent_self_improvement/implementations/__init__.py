"""One folder for each family. Only entry points lead here."""
