"""The ways in. Each parses, calls and prints; no rule of the product lives here."""
