"""Keep a copy of the five views in ClickHouse, and read from it, over its HTTP interface."""
