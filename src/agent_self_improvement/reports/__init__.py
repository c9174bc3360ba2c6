"""Reports, scorecards, tracing and the webhook."""
