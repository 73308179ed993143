"""The one exception that reaches users as a line of text."""


class UserError(Exception):
    """A mistake or a condition that the user can put right. The message is one line, and names the cause."""
