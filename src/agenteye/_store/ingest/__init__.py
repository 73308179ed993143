"""How lines get into the store: from the spool, from imported files, or from memory."""
