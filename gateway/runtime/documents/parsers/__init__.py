"""The child process that turns a file into Markdown. Nothing here may import from the rest of the gateway."""

REFUSED = 3  # the exit status when the output is a reason, and not the document's text
DAMAGED = "it is damaged or incomplete; save it again and resend it"
PASSWORD = "it is protected by a password; send a copy without one"


class Unreadable(Exception):
    """Why a file cannot be read, in words for its sender that quote nothing from it."""
