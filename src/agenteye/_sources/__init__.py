"""Where a reader gets its answers."""
