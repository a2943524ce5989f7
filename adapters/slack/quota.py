"""Keeps previews from using up `chat.update`, which takes about 50 calls a minute for the whole workspace."""

import time

SPACING = 3  # seconds that each edit costs
BURST = 8  # so previews make under 30 edits in any minute, and leave the rest to answers and decisions
MAX_DEBT = 60


class EditQuota:
    def __init__(self) -> None:
        self._paid_at = 0.0  # when the edits so far will have been paid for

    def has_room_for_preview(self) -> bool:
        return self._paid_at - time.monotonic() < BURST * SPACING

    def spend(self) -> None:
        now = time.monotonic()
        self._paid_at = max(self._paid_at, min(max(self._paid_at, now) + SPACING, now + MAX_DEBT))

    def throttled(self, seconds: float) -> None:
        """Leave the first calls after Slack's wait to the answers that it held up."""
        self._paid_at = max(self._paid_at, time.monotonic() + seconds + (BURST + 1) * SPACING)
