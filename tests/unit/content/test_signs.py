"""The weak signs of sender and links, and the bound on what they and the text can earn."""

from dataclasses import replace
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from postsift.engine.checks.content import SIGNS
from postsift.engine.checks.links import link_signs
from postsift.engine.checks.sender import sender_signs
from postsift.engine.content import STARTER
from postsift.engine.content.model import Calibration, ContentScore, Model, bounded
from postsift.engine.content.model_files import load_model
from postsift.engine.mail.message import read_message
from postsift.engine.scan import scan
from postsift.engine.settings.policy import Policy
from postsift.engine.verdict import Envelope
from tests.rigs.mail import HAM_TEXT, mail

OUTSIDE = "203.0.113.9"
VERIFIER = '[authentication]\ntrusted_verifier = "mx.test"\n'
RULE = '[[rules]]\nname = "MINE"\nsubject = "Notes"\npoints = 6\n'
PLAIN = "ann@harbourmill.org"


def codes(signs, raw):
    return {code.name for code, _ in signs(read_message(raw))}


def page(*targets, text=HAM_TEXT, author=PLAIN):
    links = "".join(f'<a href="{target}">here</a>' for target in targets)
    return mail(f"<p>{text}</p>{links}", author=author, kind="text/html")


@pytest.fixture(autouse=True, scope="module")
def _friendly_text():
    with patch.object(Model, "score", return_value=ContentScore(-8.0, False, -1.0)):
        yield


@pytest.fixture(scope="module")
def weighed():
    model = load_model(STARTER)

    def weighed(raw, usual_signs=0.0):
        calibration = structs.replace(model.calibration, usual_signs=usual_signs)
        return scan(Envelope(), raw, Policy(), replace(model, calibration=calibration))

    return weighed


@pytest.fixture
def verified(judge):
    def verified(author, results, policy="", client_ip=OUTSIDE):
        raw = mail(author=author, headers=f"Authentication-Results: mx.test; {results}\n")
        return judge(raw, VERIFIER + policy, client_ip=client_ip)

    return verified


@pytest.mark.parametrize(
    ("author", "code"),
    [
        ("Office <>", "FROM_INVALID"),
        ("office@harbourmill", "FROM_INVALID"),
        ("office@harbour_mill.org", "FROM_INVALID"),
        ("a@harbourmill.org, b@harbourmill.org", "FROM_INVALID"),
        ("Office, <office@harbourmill.org>", "FROM_INVALID"),
        ("office@harbourmill.top", "FROM_ENDING"),
        ("office@harbourmill.firebaseapp.com", "FROM_RENTED"),
        ("office@x7k2q9b.com", "FROM_RANDOM"),
        ("PayPal Service <service@harbourmill.org>", "BRAND_NAME"),
        ("PayPaI Service <service@harbourmill.org>", "BRAND_NAME"),
        ("Wells Fаrgo Service <service@harbourmill.org>", "BRAND_NAME"),
        ("D.H.L Service <service@harbourmill.org>", "BRAND_NAME"),
        ("Outlook Team <team@outlook.com>", "BRAND_NAME"),
        ("service@paypal-refunds.org", "BRAND_NAME"),
        ("Prize Desk <ann@harbourmill.org>", "NAME_UNRELATED"),
        ("Ann 🎁 <ann@harbourmill.org>", "NAME_DECORATED"),
    ],
)
def test_each_sign_of_the_sender(author, code):
    assert codes(sender_signs, mail(author=author)) == {code}


@pytest.mark.parametrize(
    "author",
    [
        "Ann Chase <ann@harbourmill.org>",
        "Norton, Ann <ann@harbourmill.org>",
        '"Ann," <ann@harbourmill.org>',
        "PayPal <service@mail.paypal.com>",
        "Amazon Web Services <no-reply@amazonaws.com>",
        "IKEA <news@ikea.lt>",
        "Ann Lee via Dev <dev@lists.harbourmill.org>",
        "王芳 <123456789@qq.com>",
        "info@deutschsprachig.de",
        "desk+id4471902@harbourmill.org",
        "ivan@zavod-metall.ru",
        "ann@münchen.de",
        "Mail Delivery System <>",
        "MAILER-DAEMON@relay",
        "John Doe <user@example.com>",
    ],
)
def test_honest_senders_show_no_sign(author):
    assert codes(sender_signs, mail(author=author)) == set()


def test_signs_in_other_headers():
    elsewhere = "Reply-To: claims@gmail.com\n"
    assert codes(sender_signs, mail(headers=elsewhere)) == {"REPLY_TO_FREE_MAIL"}
    assert not codes(sender_signs, mail(headers=elsewhere, author="claims@gmail.com"))
    assert not codes(sender_signs, mail(headers=elsewhere + "List-Post: <mailto:a@b.test>\n"))
    assert codes(sender_signs, mail(subject="Hi INBOX@example.org")) == {"ADDRESS_IN_SUBJECT"}


@pytest.mark.parametrize(
    ("target", "code"),
    [
        ("https://bit.ly/a", "LINK_SHORTENED"),
        ("https://login.pages.dev/", "LINK_RENTED"),
        ("https://storage.googleapis.com/a/b.html", "LINK_RENTED"),
        ("https://0xcb007109/", "LINK_RENTED"),
        ("https://harbourmill.top/", "LINK_ENDING"),
    ],
)
def test_the_kind_of_a_link_counts_among_a_few(target, code):
    assert codes(link_signs, page(target, "https://www.harbourmill.org/")) == {code}
    others = [f"https://{name}.org/" for name in ("wikipedia", "python", "debian", "gnu")]
    assert not codes(link_signs, page(target, *others))


def test_addresses_in_pasted_text_hide_no_sign():
    pasted = " ".join(f"https://{name}.org/" for name in ("wikipedia", "python", "debian", "gnu"))
    assert codes(link_signs, page("http://bit.ly/a", text=pasted)) == {
        "LINK_SHORTENED",
        "LINKS_UNKNOWN",
        "LINKS_INSECURE",
    }


def test_signs_of_all_links():
    assert codes(link_signs, page("https://quayside-mill.org/")) == {"LINKS_UNKNOWN"}
    assert codes(link_signs, page("http://harbourmill.org/")) == {"LINKS_INSECURE"}
    picture = page("https://harbourmill.org/", text='<img src="https://harbourmill.org/a.png">')
    assert codes(link_signs, picture) == {"PICTURE_LINK", "PICTURE_ONLY"}
    assert not codes(link_signs, page("http://www.example.com/", "mailto:a@b.test"))
    assert not codes(link_signs, page("http://192.168.1.9/status"))


@pytest.mark.parametrize(
    ("author", "results", "expected"),
    [
        ("a@wikipedia.org", "dkim=pass header.d=wikipedia.org", {"KNOWN_SENDER"}),
        ("a@wikipedia.org", "dkim=pass header.d=harbourmill.org", {"FROM_UNPROVEN"}),
        ("a@wikipedia.org", "spf=none smtp.mailfrom=wikipedia.org", {"UNAUTHENTICATED"}),
        ("a@wikipedia.org", "spf=temperror smtp.mailfrom=wikipedia.org", set()),
        ("a@gmail.com", "dkim=pass header.d=gmail.com", set()),
        ("a@mill.zendesk.com", "dkim=pass header.d=zendesk.com", {"FROM_RENTED"}),
        (PLAIN, "spf=pass smtp.mailfrom=harbourmill.org", set()),
    ],
)
def test_credit_needs_proof_and_a_known_domain(verified, author, results, expected):
    reasons = verified(author, results).reasons
    assert {r.code for r in reasons if r.code in SIGNS and r.points} == expected


@pytest.mark.parametrize(
    ("author", "header", "footer", "is_sign"),
    [
        (PLAIN, "", "Unsubscribe", True),
        (PLAIN, "", "Se désinscrire", True),
        (PLAIN, "", "Kind regards", False),
        (PLAIN, "List-Unsubscribe: <https://harbourmill.org/u>\n", "Unsubscribe", False),
        (PLAIN, "References: <a@b.test>\n", "Unsubscribe", False),
        ("a@wikipedia.org", "", "Unsubscribe", False),
    ],
)
def test_a_mailing_needs_its_header(judge, author, header, footer, is_sign):
    results = f"Authentication-Results: mx.test; dkim=pass header.d={author.partition('@')[2]}\n"
    raw = mail(f"<p>{HAM_TEXT}{footer}", author=author, headers=results + header, kind="text/html")

    def is_found(policy):
        reasons = judge(raw, policy, client_ip=OUTSIDE).reasons
        return "NO_UNSUBSCRIBE_HEADER" in {reason.code for reason in reasons}

    assert is_found(VERIFIER) == is_sign
    assert not is_found("")


def test_the_sites_own_hosts_may_write_any_from(judge):
    def found(ip):
        return {r.code for r in judge(mail(author="root@backup"), client_ip=ip).reasons}

    assert found(OUTSIDE) - found("127.0.0.1") >= {"FROM_INVALID"}


def test_a_rule_of_six_points_tags_friendly_text_from_the_best_sender(verified):
    sender = "a@wikipedia.org", "dkim=pass header.d=wikipedia.org"
    assert -1 < verified(*sender).score < 0
    verdict = verified(*sender, RULE + "[points]\naligned = -1.5\n")
    assert verdict.action == "tag"
    assert verdict.score == pytest.approx(sum(reason.points for reason in verdict.reasons))


def test_good_text_outweighs_a_weak_sign_but_not_many(weighed):
    plain, one = (weighed(page(t)) for t in ("https://harbourmill.org/", "http://harbourmill.org/"))
    assert plain.score < one.score < 0
    assert [r.code for r in one.reasons] == ["CONTENT", "LINKS_INSECURE", "OUTWEIGHED"]
    many = page("http://bit.ly/a", "http://a.top/", author="PayPal!, <x@x7k2q9b.top>")
    assert weighed(many).action == "tag"


@pytest.mark.parametrize(("usual", "score"), [(0.0, -3 / 4), (3.0, -6 / 7), (9.0, -8 / 9)])
def test_a_model_can_pass_over_the_first_signs(weighed, usual, score):
    raw = page("http://bit.ly/a", author="Prize Desk <ann@harbourmill.org>")
    assert weighed(raw, usual).score == pytest.approx(score)


@given(st.floats(-200, 200), st.floats(0.01, 50))
def test_the_bound_keeps_the_order_and_the_scale(points, more):
    assert -1 < bounded(points) < bounded(points + more)
    assert points < 0 or bounded(points) == points


@given(st.text(max_size=80), st.text(max_size=40))
def test_any_sender_and_link_gives_printable_sentences(author, host):
    message = read_message(page(f"http://{host}/", author=author))
    assert all(text.isprintable() for _, text in (*sender_signs(message), *link_signs(message)))


@pytest.mark.parametrize(("usual", "is_asked"), [(0.0, False), (5.0, True)])
def test_signs_keep_the_lstm_out_only_where_its_band_was_measured_with_them(usual, is_asked):
    calibration = Calibration(0.0, 5.0, 15.0, 4.0, 6.0, 1.0, usual_signs=usual)
    assert calibration.score(5.0, 3.0, lambda: -9.0).escalated == is_asked
