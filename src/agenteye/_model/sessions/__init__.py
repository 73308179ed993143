"""Derive a session's steps, turns and status from its events."""
