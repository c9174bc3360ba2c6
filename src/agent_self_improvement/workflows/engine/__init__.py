"""The durable queue and cron schedules, on DBOS."""
