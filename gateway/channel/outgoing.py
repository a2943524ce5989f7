"""What an adapter is given to send."""

from typing import Any

import msgspec


class Reply(msgspec.Struct, kw_only=True):
    """One part of a reply, already formatted and within the platform's limit."""

    id: str  # 32 hex digits, the same on every attempt
    text: str
    route: dict[str, Any]  # `Message.route`
    attempt: int = 1
    doubtful: bool = False  # an earlier attempt may have arrived; only within `Adapter.resend_window`
