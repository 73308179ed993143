"""The daemon that moves the spool into the store, and the store to its destinations."""
