"""The `agenteye` command, also as `python -m agenteye`."""
