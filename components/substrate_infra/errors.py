"""The error that is shown to users as a message, with no traceback."""


class UserError(Exception):
    """Something the user can fix. The message names the cause and the fix."""
