"""`Chat` tests a handler. `AdapterContract` tests an adapter, and needs pytest and pytest-asyncio."""

from importlib.util import find_spec

from .chat import Chat

__all__ = ["Chat"]

if find_spec("pytest_asyncio"):
    import pytest

    pytest.register_assert_rewrite(f"{__name__}.contract")  # so that a failure shows its values

    from .contract import AdapterContract
    from .rig import Answer, Webhook

    __all__ += ["AdapterContract", "Answer", "Webhook"]
