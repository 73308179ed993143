"""Alert rules: what they say, whether they hold, and what is posted when that changes."""
