import pytest

from postsift.engine.policy.lint import warnings
from postsift.engine.policy.load import parse_policy


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ('origin.block = ["0.0.0.0/0"]', "every IPv4 client"),
        ('origin.block = ["::/0"]', "every IPv6 client"),
        ('origin.block = ["64.0.0.0/2"]', "1,073,741,824 addresses"),
        ('origin.allow = ["2000::/3"]', "very wide"),
        ('origin.allow = ["52.0.0.0/10"]', "very wide"),
        ('origin.skip_networks = ["0.0.0.0/0"]', "every IPv4 client"),
        ('origin.trusted_relays = ["10.0.0.0/7"]', "very wide"),
        ('feedback.tell_networks = ["0.0.0.0/1"]', "very wide"),
        ('origin.allow = ["*.com"]', "public suffix"),
        ('origin.block = ["*.co.uk"]', "public suffix"),
        ('origin.allow = ["*.github.io"]', "public suffix"),
        ('origin.block = ["co.uk"]', "none of the domains under it"),
        ('origin.allow = ["@GMail.com"]', "anyone can get an address"),
        ('origin.block = ["gmx.de"]', "anyone can get an address"),
        ('recipients."a@b.test".allow_unverified = ["outlook.com"]', "anyone can get an address"),
        ('origin.block = ["127.0.0.0/8"]', "this machine"),
        ('origin.block = ["::1"]', "this machine"),
        ('origin.block = ["192.168.0.0/16"]', "your own network"),
        ('origin.block = ["site.example"]', "your own senders"),
        ('origin.block = ["b.test"]\nrecipients."a@b.test".tag = 4', "your own senders"),
        ('recipients."a@b.test".block = ["a@b.test"]', "your own senders"),
        ('origin.allow_unverified = ["site.example"]', "forged"),
    ],
)
def test_an_entry_that_reaches_too_far_is_named(tmp_path, line, word):
    (warning,) = warnings(parse_policy(f'{line}\nhistory.host = "mx.site.example"', tmp_path))
    assert word in warning and ", line 1: " in warning


def test_ordinary_entries_pass(tmp_path):
    text = """[origin]
    allow = ["pat@gmail.com", "*.partner.co.uk", "10.0.0.0/8", "198.51.0.0/16", "2001:db8::/32"]
    block = ["scam@gmail.com", "*.bulk.example", "203.0.113.0/24", "42.128.0.0/12", "10.1.2.3"]
    skip_networks = ["127.0.0.0/8", "::1", "fc00::/7"]"""
    assert warnings(parse_policy(text, tmp_path)) == []


def test_a_long_list_gets_one_warning_of_each_kind(tmp_path):
    (tmp_path / "list").write_text("gmail.com\ngmx.de\nweb.de\n")
    (warning,) = warnings(parse_policy('origin.block_files = ["list"]', tmp_path / "p.toml"))
    assert "gmail.com" in warning and "2 more" in warning
