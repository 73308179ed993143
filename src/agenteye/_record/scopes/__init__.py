"""Scopes: blocks and decorators that write a pair of events, and tell nested code where it is."""
