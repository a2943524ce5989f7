"""Renders replies as HTML. Visitors control the amount, so rendering gets one thread and a time budget."""

import time
from concurrent.futures import ThreadPoolExecutor

from gateway import Host

from ..markup import as_written, to_html
from .limits import Bucket

SECONDS, PERIOD = 3, 15


class Renderer:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "page")
        self._time = Bucket(SECONDS, PERIOD)

    async def html(self, text: str) -> str:
        return await Host.in_background(self._thread, self._render, text)

    def _render(self, text: str) -> str:
        if self._time.level <= (SECONDS / 2 if len(text) > 5000 else 0):  # the rest is kept for ordinary replies
            return as_written(text)
        began = time.thread_time()
        html = to_html(text)
        self._time.take(time.thread_time() - began)
        return html
