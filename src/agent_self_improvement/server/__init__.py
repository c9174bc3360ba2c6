"""`asi serve`: the HTTP API and the page. A route parses, calls the Agent, and shapes the reply."""
