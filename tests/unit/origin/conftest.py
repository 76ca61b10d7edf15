import pytest

from postsift.engine.mail.message import read_head
from postsift.engine.networks import parse_ip
from postsift.engine.origin import faults
from postsift.engine.origin.authenticate import authenticate
from postsift.engine.origin.client import Client
from postsift.engine.origin.resolver import Lookups, Resolver
from tests.rigs.dns import Zone


@pytest.fixture
def zone():
    with Zone() as server:
        yield server


@pytest.fixture
def verify(zone):
    """Authenticates a message from 192.0.2.10, with an empty cache."""

    def verify(raw, sender="a@elsewhere.test", believed=()):
        client = Client(parse_ip("192.0.2.10"), "mx.elsewhere.test")
        lookups = Lookups(Resolver((zone.server,), 20))
        return authenticate(read_head(raw), client, sender, list(believed), lookups)

    return verify


@pytest.fixture(autouse=True)
def _nothing_logged_yet(monkeypatch):
    monkeypatch.setattr(faults, "_next_line", {})
    monkeypatch.setattr(faults, "_unlogged", {})
