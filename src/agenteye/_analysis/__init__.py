"""What recorded sessions tell: transcripts, checks and findings. Pure functions, with no I/O."""
