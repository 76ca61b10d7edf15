import pytest

from postsift.engine.mail.addresses import canonical_address


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("<>", ""),
        ("<@Example.net>", "@example.net"),
        ("@example.net", "@example.net"),
        ("@[IPv6:2001:db8::1]", "@[ipv6:2001:db8::1]"),
        ("<@relay.test,@other.test:Pat@example.net>", "pat@example.net"),
    ],
)
def test_only_empty_brackets_are_the_null_sender(written, canonical):
    assert canonical_address(written) == canonical
