"""What events mean. Pure code, shared by the recorder, the bridge, the store and the collector."""
