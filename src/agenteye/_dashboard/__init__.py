"""The read-only web pages of `agenteye ui`."""
