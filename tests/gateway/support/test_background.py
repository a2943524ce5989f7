import asyncio
import sys
import threading

import pytest

from gateway.support.background import SHORT_INTERVAL, in_background


async def test_threads_switch_often_only_while_background_work_runs():
    usual, both = sys.getswitchinterval(), threading.Barrier(2)

    def work():
        both.wait(30)
        return sys.getswitchinterval()

    seen = await asyncio.gather(in_background(None, work), in_background(None, work))
    assert (seen, sys.getswitchinterval()) == (pytest.approx([SHORT_INTERVAL] * 2), pytest.approx(usual))
