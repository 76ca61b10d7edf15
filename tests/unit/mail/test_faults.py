"""A step that fails, or would cost too much, costs only itself."""

import pytest

from postsift.engine.mail import body, html, message
from postsift.engine.mail.message import read_message
from tests.rigs.mail import SPAM_TEXT, mail, multipart

PAGE = f"<style>p{{color:red}}</style><p>{SPAM_TEXT}<a href=http://evil.test>x</a>"


@pytest.mark.parametrize(
    ("step", "module", "name"),
    [
        ("mime", message, "find_readings"),
        ("header", message, "header_text"),
        ("links", message, "with_inner_links"),
        ("files", message, "with_attachments"),
        ("part", body, "to_text"),
        ("html", html, "parse"),
        ("css", html, "Cascade"),
    ],
)
def test_a_fault_gives_way_to_a_cruder_reading(judge, monkeypatch, caplog, step, module, name):
    monkeypatch.setattr(module, name, lambda *_, **__: 1 / 0)
    raw = multipart(*[mail(PAGE, kind="text/html")] * 2)
    read = read_message(b"Subject: Your fund\r\n" + raw)
    assert (read.faults, read.subject) == ((step,), "Your fund")
    assert "Beneficiary" in read.text and "evil.test" in [link.host for link in read.links]
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError]
    assert judge(raw).stage in ("svm", "lstm")


@pytest.mark.parametrize(
    "number", ["1e999", "-1e999", "9" * 5000, "1e-999", "nan", "٣", "1e"], ids=len
)
@pytest.mark.parametrize(
    "style",
    [
        *("color:hsl(0,N%,50%)", "color:hsl(N,0%,50%)", "color:rgb(N,0,0)", "color:rgba(0,0,0,N)"),
        *("background:lab(N N N)", "color:hwb(N N% N%)", "font-size:Npx", "opacity:N", "left:-Npx"),
        "\\61:N",
    ],
)
def test_no_number_in_a_style_is_a_fault(style, number):
    read = read_message(mail(f"a<p style='{style.replace('N', number)}'>b", kind="text/html"))
    assert read.faults == () and read.text.startswith("a")


@pytest.mark.parametrize(
    ("step", "page"),
    [
        ("css", "<style>" + ".a{top:0}" * 60_000 + "</style>"),
        ("css", "<p style='" + "\\61(" * 30_000 + "'>"),
        ("css", f"<style>:not({'a,' * 200}b) p{{color:red}}</style>" + "<div>" * 500),
        ("html", f"<p><a href={'x' * 50_000}>" + "<p> " * 1000),
    ],
    ids=["long sheet", "escapes", "wide selector", "reopened tags"],
)
def test_what_would_cost_too_much_is_read_crudely(step, page):
    read = read_message(mail(page + "kept", kind="text/html"))
    assert (read.faults, read.text) == ((step,), "kept")


def test_unclosed_quotes_and_comments_in_a_field_are_scanned_once():
    """At the square of this length, the test would not end."""
    field = b"Content-Type: a/b; name" + b';\\";\\(' * 300_000 + b"; name=a.exe"
    assert [found.name for found in read_message(field + b"\n\n").attachments] == ["a.exe"]
