"""What commands print, worked out where the store is, so that a server need not send whole events."""
