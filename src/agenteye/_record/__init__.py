"""The recorder: settings, privacy, scopes and the spool."""
