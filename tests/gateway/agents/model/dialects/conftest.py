"""An endpoint for each API. A test fails if the vendor's types refuse one of its requests."""

import pytest

from tests.support.model_apis import VENDORS


@pytest.fixture
async def vendors(listen):
    vendors = {api: kind() for api, kind in VENDORS.items()}
    for vendor in vendors.values():
        vendor.origin = await listen(vendor.routes)
    yield vendors
    assert [str(error)[:3000] for vendor in vendors.values() for error in vendor.invalid] == []


@pytest.fixture(params=VENDORS)
def vendor(request, vendors):
    return vendors[request.param]


@pytest.fixture(params=[{}, {"stream": True}], ids=["whole", "streamed"])
def either(request):
    """An `extra_body`."""
    return request.param
