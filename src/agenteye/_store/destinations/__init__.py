"""What each destination has had, and what it still needs."""
