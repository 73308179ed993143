"""The mapping between events and OpenTelemetry's GenAI spans, in both directions."""
