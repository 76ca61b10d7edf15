"""Borrowed names and imitated domains."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from postsift.engine.policy.lint import warnings
from postsift.engine.policy.load import PolicyError, parse_policy
from postsift.engine.reasons import is_hard
from tests.rigs.fraud import INBOX, STRANGER, after_sending, codes, letter, publish, verdict_on

PEOPLE = """[site.people]
"Alex Example" = ["alex@harbourmill.example", "alex@home.example"]
"Dr. Zoë Müller-Lüdenscheidt" = []
"Chen Wei Ming" = []
"Иван Образцов" = []
"山田 太郎" = []
"Søren O'Model" = []
"""
BOSS = "Alex Example <alex@harbourmill.example>"


def hard(author, policy="", headers="", to=INBOX, **more):
    verdict = verdict_on(letter(author, to, headers), policy, **more)
    found = [reason.code for reason in verdict.reasons if is_hard(reason)]
    assert verdict.is_spam == bool(found)
    return " ".join(found)


@pytest.mark.parametrize(
    "name",
    [
        "ALEX EXAMPLE", "Example, Alex", "Mr. Alex J. Example, CEO", "Alex Jordan Example",
        "\u0410lex Ex\u0430mple", "Àléx Exämple", "A1ex Exarnple", "AIex Example", "Alex_Example",
        "AlexExample", "A l e x  E x a m p l e", "Alex\u200b Exa\u200bmple", "Alexx Exampel",
        "Alex Exmple", "\uff21\uff4c\uff45\uff58 Example", "Office of Alex Example",
        "Alex Example2",
        "Harbour Mill | Alex Example", "Alex Example via Docs", "Zoe Mueller Luedenscheidt",
        "Ming Chen Wei", "ОБРАЗЦОВ ИВАН", "山田太郎", "太郎 山田", "Soren OModel",
    ],
)  # fmt: skip
def test_a_protected_name_in_any_order_or_spelling(name):
    assert hard(f'"{name}" <x@stranger.example>', PEOPLE) == "PROTECTED_NAME"


@pytest.mark.parametrize(
    "author", ["x@a.example (Alex Example)", "alex.example@a.example", "A. Example <x@gmail.com>"]
)
def test_other_ways_to_show_it(author):
    assert hard(author, PEOPLE) == "PROTECTED_NAME"


@pytest.mark.parametrize(
    "name",
    ["Alex", "Example", "Alexa Example", "Alec Example", "Alex Sample", "Alex E.", "A. Example",
     "Chen Li Ming", "山田 太郎子", "Example Ltd"],
)  # fmt: skip
def test_other_names_pass(name):
    assert not hard(f'"{name}" <x@stranger.example>', PEOPLE)


@pytest.mark.parametrize("address", ["Alex+x@Home.example", "ceo@mail.harbourmill.example"])
def test_the_people_themselves_pass(address):
    assert not hard(f"Alex Example <{address}>", PEOPLE)


@pytest.mark.parametrize(
    "name", ["alex@harbourmill.example", "IT <it@mail.Harbourrnill.example>", "alex@home.example"]
)
def test_an_own_address_as_the_name(name):
    assert hard(f'"{name}" <x@stranger.example>', PEOPLE) == "OWN_ADDRESS_IN_NAME"


def test_the_own_domain_as_the_name_is_only_a_sign():
    verdict = verdict_on(letter('"harbourmill.example" <x@stranger.example>'))
    assert "SIMILAR_NAME" in codes(verdict) and not verdict.is_spam


def test_a_service_or_a_list_must_prove_itself(zone):
    for domain in ("github.com", "lists.example", "gmail.com"):
        publish(zone, domain)
    service = "Alex Example <notifications@github.com>"
    post = {"to": "talk@lists.example", "headers": "List-Id: <talk.lists.example>\r\n"}
    for author, more in ((service, {}), ("Alex Example via Talk <talk@lists.example>", post)):
        assert not hard(author, PEOPLE, zone=zone, **more)
        assert hard(author, PEOPLE, zone=zone, client_ip=STRANGER, **more)
    assert hard("Alex Example via Talk <x@lists.example>", PEOPLE, post["headers"], zone=zone)
    assert hard("Alex Example <x@gmail.com>", PEOPLE, zone=zone)


def test_a_name_is_learnt_for_its_own_domain():
    known = after_sending(BOSS, "alex@home.example")
    for name in ("Alex Example", '"Example, Alex (CEO)"', "\u0410lex Example"):
        assert hard(f"{name} <x@gmail.com>", feedback=known) == "COLLEAGUE_NAME"
    assert not hard("Alex Example <x@gmail.com>", feedback=known, recipients=("a@other.example",))
    for author in (
        "Alex Example <alex@home.example>",
        "Alex Example via Docs <share@docs.example>",
        "Alex Example <notifications@github.com>",
        "Alex Example Roofing <x@roofs.example>",
    ):
        assert not hard(author, feedback=known)


@pytest.mark.parametrize(
    ("name", "mailbox"),
    [
        ("Support", "a"),
        ("Customer Service", "a"),
        ("Harbour Mill", "info"),
        ("Pat Model", "no-reply"),
    ],
)
def test_roles_are_not_learnt(name, mailbox):
    known = after_sending(f"{name} <{mailbox}@harbourmill.example>", "pat@partner.example")
    assert not hard(f"{name} <x@stranger.example>", feedback=known)


IMITATIONS = [
    "harbourrnill.example", "harb0urmi11.example", "harbourmiII.example", "harbour-mill.example",
    "h\u0430rbourmill.example", "xn--harbourmll-t8a.example", "harbourmil.example",
    "harbormill.example", "harbourmills.example", "harbuormill.example", "harbourmell.example",
    "mail.harbournill.example",
]  # fmt: skip
OF_OURS_ONLY = [
    "harbourrnill.test", "harbourmill-payments.example", "harbourmill.example.evil.test",
    "harbourmill-example.test",
]  # fmt: skip


@pytest.mark.parametrize("domain", IMITATIONS + OF_OURS_ONLY)
def test_an_imitation_of_the_own_domain(domain):
    assert hard(f"a@{domain}") == "OWN_LOOK_ALIKE"
    assert hard("a@b.example", headers=f"Reply-To: a@{domain}\r\n") == "OWN_LOOK_ALIKE"


@pytest.mark.parametrize("domain", IMITATIONS)
def test_an_imitation_of_a_correspondents_domain(domain):
    site = {"recipients": ("pat@site.example",)}
    known = after_sending("pat@site.example", INBOX)
    assert hard(f"a@{domain}", feedback=known, **site) == "CONTACT_LOOK_ALIKE"
    known = after_sending("pat@site.example", INBOX, f"b@{domain}")
    assert not hard(f"a@{domain}", feedback=known, **site)


@pytest.mark.parametrize(
    ("own", "other"),
    [
        ("harbourmill.example", "harbour-supplies.example"),
        ("harbourmill.example", "harbourhill.example"),
        ("harbourmill.example", "harbourmill.test"),
        ("harbourmill.example", "harbourmill-news.example"),
        ("harbourmill.example", "news.harbourmill.example"),
        ("abc.example", "abd.example"),
        ("mail.example", "mall.example"),
        ("brook.example", "brooks.example"),
        ("hotmail.com", "hotmails.com"),
        ("githubs.com", "github.com"),
    ],
)
def test_honest_neighbours_pass(own, other):
    assert not hard(f"a@{other}", recipients=(f"b@{own}",))


def test_another_ending_counts_if_it_is_a_slip_or_all_are_listed():
    assert hard("a@harbourmill.co", recipients=("b@harbourmill.com",))
    assert hard("a@harbourmill.test", '[site]\ndomains = ["harbourmill.example"]')
    assert not hard("a@example.net", '[site]\ndomains = ["example.org"]')


def test_an_answer_does_not_clear_a_disguise():
    known = after_sending(BOSS, "a@harbourrnill.example", "a@harbour-mill.example")
    assert hard("a@harbourrnill.example", feedback=known)
    assert not hard("a@harbour-mill.example", feedback=known)


@given(st.text(max_size=30), st.text(max_size=20))
def test_any_name_and_domain_can_be_judged(name, domain):
    author = f'"{name}" <a@xn--{domain}>'.replace("\n", " ").replace("\r", " ")
    known = after_sending(author, f"a@{domain}")
    assert verdict_on(letter(author), PEOPLE, feedback=known).reasons


@pytest.mark.parametrize(
    ("line", "mistake"),
    [
        ('domains = ["alex@example.org"]', "each a domain"),
        ('people = ["Alex Example"]', "must be a table of names"),
        ('people = { "alex@example.org" = "Alex Example" }', "the name comes first"),
        ('people = { "Alex Example" = ["example.org"] }', "is not one address"),
    ],
)
def test_mistakes_are_named(line, mistake):
    with pytest.raises(PolicyError, match=f"line 2: .*{mistake}"):
        parse_policy(f"[site]\n{line}", Path("p.toml"))


def test_an_entry_that_covers_the_sites_domains_gets_a_warning():
    text = '[site]\ndomains = ["mill.example"]\n[origin]\nallow_unverified = ["mill.example"]'
    assert "your own senders" in warnings(parse_policy(text, Path("p.toml")))[0]
