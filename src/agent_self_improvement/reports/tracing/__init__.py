"""Sends runs to a tracing backend, as OpenTelemetry spans."""
