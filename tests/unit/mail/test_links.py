import base64

import pytest

from postsift.engine.mail.message import read_message
from tests.rigs.mail import mail, multipart


def hosts(body, kind="text/html"):
    return [link.host for link in read_message(mail(body, kind=kind)).links if link.host]


@pytest.mark.parametrize(
    ("href", "host"),
    [
        ("http://3221225994/", "192.0.2.10"),
        ("http://0300.0.2.012/", "192.0.2.10"),
        ("http://192.0.522", "192.0.2.10"),
        ("http://[2001:DB8:0::1]:80/", "[2001:db8::1]"),
        ("HTTPS:\\\\Evil.test\\bank.test", "evil.test"),
        ("https:evil.test", "evil.test"),
        ("\x01 ht&#9;tp://ev&#13;il.test.", "evil.test"),
        ("//evil.test", "evil.test"),
        ("\\\\evil.test\\share", "evil.test"),
        ("evil.com/pay", "evil.com"),
        ("evil.com:8080/pay", "evil.com"),
        ("http://%65vil。ｔｅｓｔ", "evil.test"),
        ("http://bücher.test", "xn--bcher-kva.test"),
        pytest.param(f"http://{'bank.test' * 900}@evil.test", "evil.test", id="long name"),
        pytest.param(f"http://ev{'&shy;' * 900}il.test", "evil.test", id="soft hyphens"),
        *[
            (no_host, "")
            for no_host in ("index.html", "#top", "mailto:a@b.com", "tel:1.2", "/a.com")
        ],
        *[(no_host, "") for no_host in ("a@b.com", "../a", "1.5", "http://a b.test")],
    ],
)
def test_an_anchor_leads_where_a_browser_goes(href, host):
    assert hosts(f'<a href="{href}">x</a>') == [host] * bool(host)


@pytest.mark.parametrize(
    "wrapper",
    [
        "https://wrap.test/url?q=https://evil.test/a&sa=D",
        "https://wrap.test/?u=https%253A%252F%252Fevil.test%252F",
        "https://wrap.test/?u=https%3A%2F%2Fwrap.test%2F%3Fu%3Dhttp%253A%252F%252Fevil.test",
        "https://wrap.test/?u=//evil.test",
        "https://wrap.test/?u=%68%74%74%70%73%3A%2F%2Fevil.test",
        "https://wrap.test/v3/__https://evil.test__;!!abc$",
        "https://wrap.test/v2/url?u=https-3A__evil.test_a&d=b",
        "https://wrap.test/amp/s/evil.test/a",
        "https://wrap.test/L0/https:%2F%2Fevil.test%2Fa/1/b",
        "https://wrap.test/#https://evil.test",
        "https://wrap.test/a?u=a1" + base64.urlsafe_b64encode(b"https://evil.test/?a").decode(),
    ],
)
def test_the_target_inside_a_wrapper_is_a_link(wrapper):
    assert hosts(f'<a href="{wrapper}">x</a>') == ["wrap.test", "evil.test"]
    assert hosts(wrapper, "text/plain") == ["wrap.test", "evil.test"]


@pytest.mark.parametrize(
    "html",
    [
        "see Http://evil.test, or not",
        "(WWW.evil.test)",
        "at evil.test/pay",
        "at evil.test, today",
        "GO TO EVIL.TEST.",
        "请到 evil.test领取",
        "at evil.test:8080/pay",
        "http://evil.test，请",
        "http://ev<b></b>il.test",
        "http://ev&#8203;il.test",
        "<form action=//evil.test>",
        "<button formaction=//evil.test>",
        "<base href=//evil.test><a href=a>x</a>",
        "<meta http-equiv=Refresh content='0; URL=//evil.test'>",
        "<map><area href=//evil.test></map>",
        "<svg><a xlink:href=//evil.test>x",
        "<!--[if gte mso 9]><v:rect HREF='//evil.test'></v:rect><![endif]-->",
        "<frameset></frameset><a href=//evil.test>x</a>",
        pytest.param("<i>" * 9000 + "<a href=//evil.test>x</a>", id="after many tags"),
        pytest.param("<a href=#>x</a>" * 3000 + "<a href=//evil.test>x</a>", id="after many links"),
    ],
)
def test_other_places_that_hold_a_link(html):
    assert [host.removeprefix("www.") for host in hosts(html)] == ["evil.test"]


@pytest.mark.parametrize(
    "text",
    [
        *("and/or 1.5/2", "src/a.py/b", "me@a.com/b", "e.g./i.e.", "me@a.com", "jo.de@a.com"),
        *("setup.py", "photos.zip", "report.pdf", "Done.It works", "log.info(a)", "a.com.jpg"),
    ],
)
def test_ordinary_punctuation_is_no_link(text):
    assert hosts(text, "text/plain") == []


@pytest.mark.parametrize(
    ("wrapper", "inner"),
    [
        ("wrap.test/?u=www.evil.test", ["www.evil.test"]),
        ("wrap.test/url?q=evil.test/a&sa=D", ["evil.test"]),
        ("wrap.test/out?id=1&url=evil.test", ["evil.test"]),
        ("evil-test.cdn.ampproject.org/c/s/evil.test/a", ["evil.test"]),
        ("so--evil-test.translate.goog/a", ["so-evil.test"]),
        ("wrap.test/search?q=evil.test", []),
        ("wrap.test/?url=index.html", []),
    ],
)
def test_a_redirector_may_leave_out_the_scheme(wrapper, inner):
    assert hosts(f"https://{wrapper}")[1:] == inner


def test_a_short_note_leads_where_its_attached_text_does():
    attached = b"Content-Disposition: attachment\r\n\r\nhttp://evil.test"
    for note, found in ((b"See the file.", ["evil.test"]), (b"Here is the log. " * 20, [])):
        links = read_message(multipart(b"\r\n" + note, attached)).links
        assert [link.host for link in links] == found


def test_a_link_in_any_alternative_counts():
    raw = multipart(mail("http://evil.test"), mail("Hi", kind="text/html"), kind="alternative")
    assert [link.host for link in read_message(raw).links] == ["evil.test"]
