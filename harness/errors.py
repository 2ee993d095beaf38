"""The one error that both front doors print without a traceback."""


class UserError(Exception):
    """Something that the user can mend. The message is complete without a traceback."""
