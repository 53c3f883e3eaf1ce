"""The one kind of error that users see without a traceback."""


class ExplorerError(Exception):
    """Something a user can put right. The message is one line, and says how."""
