class UserError(Exception):
    """Something that the user can put right. The message says what, and is shown as it is."""


class Denied(UserError):
    """A job's role doesn't allow it. The message names the role, action and resource."""
