"""What only some clients show can count against a message, and never for it."""

import base64

import pytest

from postsift.engine.mail.message import read_message
from tests.rigs.mail import HAM_TEXT, SPAM_TEXT, mail, multipart

PLAIN, HTML = (b"Content-Type: text/%b\r\n\r\n" % kind for kind in (b"plain", b"html"))
HAM, SPAM = (" ".join(text.split()).encode() for text in (HAM_TEXT, SPAM_TEXT))
ENCODED = base64.encodebytes(SPAM)
TWO_FACED = {
    "plain alternative": multipart(PLAIN + SPAM, HTML + HAM, kind="alternative"),
    "earlier HTML": multipart(HTML + SPAM, HTML + HAM, kind="alternative"),
    "AMP": multipart(HTML + HAM, b"Content-Type: text/x-amp-html\n\n" + SPAM, kind="alternative"),
    "hidden": HTML + HAM + b"<div style='display:none'>" + SPAM,
    "Outlook only": HTML + HAM + b"<!--[if mso]><p>%b</p><![endif]-->" % SPAM,
    "a picture's description": HTML + b'Hello <img src="cid:a" alt="%b">' % SPAM,
    "good text that phones hide": HTML
    + b"<style>@media (max-width:900px){p{display:none}}</style><p>%b</p>%b" % (HAM * 9, SPAM),
    "good text that Outlook hides": HTML + b"<p style=mso-hide:all>%b</p>%b" % (HAM * 9, SPAM),
    "two encodings": b"Content-Transfer-Encoding: 7bit\nContent-Transfer-Encoding: base64\n\n"
    + ENCODED,
    "two types": b"Content-Type: image/png\nContent-Type: text/plain\n\n" + SPAM,
    "two boundaries": b"Content-Type: multipart/mixed; boundary=a; boundary=b\n\n"
    b"--a\n\n%b\n--a--\n--b\nContent-Transfer-Encoding: base64\n\n%b\n--b--" % (HAM, ENCODED),
    "text among the fields": b"To: a@b.test\n%b\nX-A: b\n\nHello" % SPAM,
    "attached text": multipart(PLAIN + b"Hi", b"Content-Disposition: attachment\n\n" + SPAM),
    "drowned in links": PLAIN + SPAM + b"".join(b"www.h%d.test\n" % n for n in range(900)),
}
PITCH = "Our spring range of garden benches has arrived, and members save a fifth until Sunday. "
PREVIEW = "Quietly wonderful things await those curious enough to open this little note today"
STUB = (
    "Your mail program cannot display HTML messages. To read this newsletter in your browser, "
    "please visit the address below. You received it because you subscribed at our website; "
    "change your preferences or unsubscribe whenever you like. https://shop.test/view"
)
ORDINARY = {
    "preview": f"<div style='display:none'>{PREVIEW}{'&#847;&zwnj;&#8199; ' * 200}</div>{PITCH}",
    "dark mode": "<style>@media (prefers-color-scheme:dark){p{color:#fff!important;"
    f"background:#000!important}}}}</style><p>{PITCH * 9}",
    "second layout": f"<div style='display:none'>{PITCH * 9}</div>{PITCH * 9}",
    "Outlook's layout": "<!--[if mso]><style>td{font-family:Arial,Helvetica,Verdana}</style>"
    f"<table><tr><td><![endif]-->{PITCH}" * 9,
    "dates kept from linking": f"{PITCH * 9} Open tom&zwnj;orrow at No&zwnj;on.",
}


@pytest.mark.parametrize("name", TWO_FACED)
def test_the_spammier_view_counts(judge, name):
    assert judge(TWO_FACED[name]).action == "tag"
    assert judge(TWO_FACED[name].replace(ENCODED, b"").replace(SPAM, HAM)).action == "accept"


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_marketing_has_one_view_and_no_disguise(judge, name):
    raw = multipart(mail(PITCH), mail(ORDINARY[name], kind="text/html"), kind="alternative")
    assert read_message(raw).other_views == ()
    assert "DISGUISE" not in [reason.code for reason in judge(raw).reasons]


def test_a_stub_plain_part_is_harmless(judge):
    verdict = judge(multipart(mail(STUB), mail(PITCH, kind="text/html"), kind="alternative"))
    assert verdict.action == "accept"
    assert "DISGUISE" not in [reason.code for reason in verdict.reasons]
