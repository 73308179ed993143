"""Score turns with the user's functions. `judge` grades one turn, and `run` all that lack a score."""
