"""What an operator sees and does. The command line and the console share `Desk`."""

from .server import admin_app

__all__ = ["admin_app"]
