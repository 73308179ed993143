"""A session as what was said, each thing once."""
