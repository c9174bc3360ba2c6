"""Turns the rows of other products' exports, and of logs of API calls, into spans and scores."""
