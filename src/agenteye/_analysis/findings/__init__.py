"""Name what went wrong in a session, why, and what it cost. docs/reference/diagnose.md states the rules."""
