"""The spool: buffer lines, publish them as whole files, and recover what dead writers left."""
