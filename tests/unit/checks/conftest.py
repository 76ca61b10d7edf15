import pytest

from postsift.engine.origin.resolver import resolver_for
from tests.rigs.dns import Zone


@pytest.fixture
def zone():
    resolver_for.cache_clear()  # a port may come round again, with other records behind it
    with Zone() as server:
        yield server
