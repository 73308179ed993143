"""Read the formats that spans are sent and saved in, each into `ForeignSpan`."""
