"""The exceptions that reach users."""


class UserError(Exception):
    """A mistake or a condition that the user can put right. The message is one line, and names the cause."""


class Diverged(AssertionError):
    """In a replay, the app did something else than in the recording, or something that is not safe."""

    __module__ = "agenteye"
