"""The site's own domain in From, from a client outside."""

import pytest

from tests.rigs.fraud import PERMITTED, STRANGER, codes, letter, publish, verdict_on

OWN, BOSS = "harbourmill.example", "alex@harbourmill.example"
FORGED, UNPROVEN = {"OWN_DOMAIN_FORGED"}, {"OWN_DOMAIN_UNPROVEN"}
SERVICE = {"sender": "bounces@service.example", "client_ip": STRANGER}


def found(zone, author=BOSS, policy="", raw=None, **envelope):
    publish(zone, "service.example", spf=f"ip4:{STRANGER} -all")
    verdict = verdict_on(raw or letter(author), policy, zone, **{"client_ip": STRANGER} | envelope)
    own = {code for code in codes(verdict) if code.startswith("OWN_") or code == "DMARC_FAIL"}
    assert verdict.is_spam == bool(own - UNPROVEN)
    return own


@pytest.mark.parametrize("envelope", [{}, SERVICE, {"sender": ""}])
@pytest.mark.parametrize("author", [BOSS, f"it@made-up.{OWN}", f"x@a.example, {BOSS}"])
@pytest.mark.parametrize(("dmarc", "spf"), [(None, "-all"), ("none", "~all")])
def test_a_client_that_spf_rules_out_is_a_forger(zone, dmarc, spf, author, envelope):
    publish(zone, OWN, dmarc, f"ip4:{PERMITTED} {spf}")
    assert found(zone, author, **envelope) == FORGED


def test_it_counts_once_beside_dmarc(zone):
    publish(zone, OWN, "reject")
    assert found(zone) == {"DMARC_FAIL"}


@pytest.mark.parametrize(("dmarc", "spf"), [(None, ""), ("none", ""), (None, "?all")])
def test_a_site_that_rules_nobody_out_cannot_tell(zone, dmarc, spf):
    publish(zone, OWN, dmarc, spf)
    assert found(zone) == UNPROVEN


def test_services_stay_usable(zone):
    publish(zone, OWN, "none")
    assert found(zone, f"orders@{OWN}", **SERVICE) == UNPROVEN
    newsletter = letter(BOSS, headers="List-Unsubscribe: <mailto:u@service.example>\r\n")
    assert found(zone, raw=newsletter, **SERVICE) == UNPROVEN
    people = f'[site.people]\n"Alex Example" = "{BOSS}"'
    assert found(zone, policy=people, raw=newsletter, **SERVICE) == FORGED
    assert found(zone, f"Alex Example <orders@{OWN}>", people, **SERVICE) == FORGED
    assert found(zone, policy='[origin]\nallow = ["service.example"]', **SERVICE) == set()


def test_a_service_in_the_spf_record_is_the_sites_own(zone):
    publish(zone, OWN, "none", "include:service.example -all")
    assert found(zone, **SERVICE) == set()


def test_a_users_post_comes_back_from_a_list(zone):
    publish(zone, OWN, "none")
    list_id = "List-Id: <talk.service.example>\r\n"
    assert found(zone, raw=letter(BOSS, "talk@service.example", list_id), **SERVICE) == set()
    assert found(zone, raw=letter(BOSS, headers=list_id), **SERVICE) == FORGED


@pytest.mark.parametrize(
    "envelope",
    [
        {"client_ip": ""},
        {"client_ip": "10.0.0.5"},
        {"client_ip": PERMITTED},
        {"sender": None},
        {"recipients": ("pat@other.example",)},
    ],
)
def test_no_finding_without_a_stranger_and_an_answer(zone, envelope):
    publish(zone, OWN, "none")
    assert found(zone, **envelope) == set()


def test_nor_while_dns_is_down_or_off(zone):
    publish(zone, OWN, "none")
    zone.failing.add(OWN)
    assert found(zone) == found(zone, **SERVICE) == set()
    assert not verdict_on(letter(BOSS), client_ip=STRANGER, sender=BOSS).is_spam


def test_listed_domains_and_private_addresses_are_the_sites_own(zone):
    publish(zone, "sister.example")
    assert found(zone, "pat@sister.example") == set()
    for line in (
        'domains = ["Sister.Example"]',
        'people = { "Pat Model" = ["pat@sister.example"] }',
    ):
        assert found(zone, "pat@sister.example", f"[site]\n{line}") == FORGED
