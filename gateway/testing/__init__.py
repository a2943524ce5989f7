"""For an adapter's author: the contract suite. It needs pytest and pytest-asyncio."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.contract")  # so that a failure shows its values

from .contract import AdapterContract  # noqa: E402
from .rig import Answer, Webhook  # noqa: E402

__all__ = ["AdapterContract", "Answer", "Webhook"]
