"""The SQLite store: every recorded line, the spans and sessions derived from them, and the queries."""
