"""Seals over the stored events, and checking a store or an export against them. It only reads a store."""
