"""What every part needs: the clock, ids, forks, the log, JSON and wording."""
