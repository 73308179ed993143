"""The two ways in which stored events change (`deleting`), and what is remembered of that.

`records` says that events were deleted, and when. `erasure` also keeps a session from coming back, by its
`tombstones`. What to delete is decided elsewhere.
"""
