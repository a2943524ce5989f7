"""What an operator sees and does. The command line and the console share `Operations`."""

from .server import admin_app

__all__ = ["admin_app"]
