"""Circuit breakers, spending limits and input checks."""
