"""Erase sessions from every file of ours, for good.

`selecting` finds them, and `erasing` removes them: from the store, from the `spool`, and from the unused
parts of the store's pages (`scrubbing`).
"""
