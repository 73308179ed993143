"""`agenteye serve`: the collector, the dashboard and a receiver, in one process."""
