"""Traces that arrive over OTLP, a few spans at a time and in any order."""
