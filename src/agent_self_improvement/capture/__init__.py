"""Captures the model and tool calls of a user's own function, from the OpenTelemetry spans that its SDKs emit."""
