"""What users ask to have deleted: pruning, trimming and erasing. All three end in `deleting.py`."""
