"""One search: what an optimizer is handed, its candidates, and how its finalist is submitted."""
