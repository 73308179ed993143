"""Keep the steps, turns, sessions and scores in step with the events. Their tables are in `derived.py`."""
