"""The console in Chromium, behind nginx with TLS, a path and a port, with a daemon and Postfix."""

import email
import email.policy
import re
import socket
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.rigs.common import free_port, open_folder, postsift, wait_for
from tests.rigs.console import ADMIN, PASSWORD, chromium, console, nginx
from tests.rigs.gateway import HOLDS, HOLDS_TOO, TAGS, gateway
from tests.rigs.mail import PITCH, SPAM_TEXT, mail, multipart
from tests.rigs.mtas import Postfix

HOSTILE = "</title></textarea>\"'><img src=x class=pwned onerror=alert(1)>{{7*7}}"
# As far as SMTP lets it into an address or a name.
IN_ADDRESS = "'/><img/class=pwned/src=x>"
# Axe's own `run` loads it anew each time, and carries every passed check back from the browser.
VIOLATIONS = """axe.run({iframes: false, resultTypes: ["violations"]}).then(({violations}) =>
    violations.map(({id, nodes}) => [id, ...nodes.map((node) => node.html)]))"""


@pytest.fixture(scope="module")
def site():
    port, inner = free_port(), free_port()
    url = f"https://mail.example.org:{port}/postsift"
    with ExitStack() as stack:
        folder = stack.enter_context(open_folder())
        running = stack.enter_context(gateway(Postfix, folder, f'[web]\nurl = "{url}"'))
        postsift("web", "user", "add", ADMIN, *running.options, stdin=PASSWORD.encode())
        stack.enter_context(console(folder, inner, *running.options, "--no-mta"))
        stack.enter_context(nginx(folder, port, inner))
        browser = stack.enter_context(chromium())
        yield SimpleNamespace(gateway=running, url=url, browser=browser)


@pytest.fixture
def visitor(site):
    """A page that fails the test on any script error, dialog, or request to another site."""
    faults = []
    with site.browser.new_context(ignore_https_errors=True) as context:
        page = context.new_page()
        page.set_default_timeout(20_000)
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        page.on("request", lambda r: r.url.startswith(f"{site.url}/") or faults.append(r.url))
        yield page
    assert not faults


@pytest.fixture
def page(site, visitor):
    visitor.goto(f"{site.url}/messages?action=tag")
    visitor.get_by_label("Name").fill(ADMIN)
    visitor.get_by_label("Password").fill(PASSWORD)
    visitor.keyboard.press("Enter")
    visitor.wait_for_url(f"{site.url}/messages?action=tag")
    return visitor


def press(page, name, within=None):
    """Returns the notice on the page that follows."""
    with page.expect_navigation():
        (within or page).get_by_role("button", name=name, exact=True).first.click()
    return page.locator(".notice").inner_text()


def rows_of(site, page, query, count):
    def have_come():
        page.goto(f"{site.url}/{query}")
        return page.locator("table.mail tbody tr").count() == count

    wait_for(have_come, f"{count} rows")
    return page.locator("table.mail tbody tr")


def is_refused(site, sender, to=TAGS):
    with site.gateway.mta.smtp() as smtp:
        smtp.ehlo()
        smtp.mail(sender)
        return smtp.rcpt(to)[0] == 550


def hostile_mail(bait):
    html = f"""<base href="{bait}/"><meta http-equiv=refresh content="0;url={bait}/refresh">
        <link rel=stylesheet href="{bait}/css"><style>@import "{bait}/import";</style>
        <body background="{bait}/body" onload="alert(1)"><script>alert(1)</script>
        <p style="color:red;background:url({bait}/style)">{SPAM_TEXT} visible words</p>
        <img src="{bait}/img" srcset="{bait}/set 2x" onerror="alert(1)">
        <iframe src="{bait}/f"></iframe>
        <svg><image href="{bait}/svg"/></svg><video poster="{bait}/poster"></video>
        <form action="{bait}/form"><input type=password></form><a href="javascript:alert(1)">js</a>
        <a href="{bait}/{IN_ADDRESS}">{HOSTILE.replace("<", "&lt;")}</a>"""
    quoted = HOSTILE.replace('"', '\\"')
    parts = (
        f"Content-Type: text/html\r\n\r\n{html}",
        f'Content-Type: a/<img>; name="{quoted}\u202egpj.txt"\r\n\r\nx',
    )
    head = f'From: "{quoted}" <a\'b&lt@sender.test>\r\nSubject: {HOSTILE} {"W" * 200}\r\n'
    return f"{head}Message-ID: {HOSTILE}\r\n".encode() + multipart(*map(str.encode, parts))


def test_every_page_is_accessible_and_keeps_hostile_text_as_text(site, page):
    with socket.create_server(("127.0.0.1", 0)) as bait:
        raw = hostile_mail(f"http://127.0.0.1:{bait.getsockname()[1]}")
        victim = f'"{IN_ADDRESS}"@example.org'
        for login in (None, IN_ADDRESS):
            with site.gateway.mta.smtp_from("203.0.113.9", login) as smtp:
                smtp.ehlo(IN_ADDRESS)
                assert smtp.docmd("MAIL", f'FROM:<"{IN_ADDRESS}"@sender.test>')[0] == 250
                for to in [victim] if login else [victim, HOLDS]:
                    assert smtp.docmd("RCPT", f"TO:<{to}>")[0] == 250
                assert smtp.data(raw)[0] == 250
            site.gateway.mta.delivered(1)
        link = site.gateway.run("web", "link", HOLDS).strip()
        pages = []
        for listing in ("quarantine", link.removeprefix(f"{site.url}/"), "messages?subject=pwned"):
            rows_of(site, page, listing, 1).get_by_role("link").click()
            expect(page.locator("h1")).to_contain_text(HOSTILE)
            pages += [f"{site.url}/{listing}", page.url]
        press(page, "Spam")
        assert "a'b&lt@sender.test" in press(page, "Block sender")
        names = "", "doctor", "accounts", "lists", "thresholds?tag=50", "learning", "audit"
        pages += [f"{site.url}/{name}" for name in (*names, "reference", "missing", "login", "try")]

        axe, previews = Axe().axe_script, 0
        for number, address in enumerate(pages):
            page.goto(address)
            if address.endswith("/try"):
                page.get_by_label("Paste a message").fill(raw.decode())
                with page.expect_navigation():
                    page.get_by_role("button", name="Check it").click()
                expect(page.locator(".outcome")).to_contain_text(HOSTILE)
            assert not page.locator(".pwned").count() and "\u202e" not in page.content(), address
            for frame in page.frames[1:]:
                previews += 1
                expect(frame.locator("body")).to_contain_text("visible words")
                assert not frame.locator("script, form, base, [href], [src], [onload]").count()
            page.evaluate(axe)
            for width, scheme in zip(
                (1280, 360), ("light", "dark")[:: (-1) ** number], strict=True
            ):
                page.set_viewport_size({"width": width, "height": 800})
                page.emulate_media(color_scheme=scheme)
                assert page.evaluate("document.documentElement.scrollWidth") <= width, address
                assert not page.evaluate(VIOLATIONS), address
        assert previews == 2
        page.evaluate("document.querySelector('main').append(document.createElement('button'))")
        assert [each[0] for each in page.evaluate(VIOLATIONS)] == ["button-name"]
        bait.setblocking(False)
        with pytest.raises(BlockingIOError):
            bait.accept()
    page.goto(f"{site.url}/quarantine")
    page.get_by_label("Select all").check()
    assert "Deleted 1 message" in press(page, "Delete")


def test_many_rows_are_mended_by_keyboard_and_that_is_undone(site, page):
    senders = "one@benches.test", "two@benches.test"
    for sender in senders:
        site.gateway.send(mail(PITCH, "Benches", sender), TAGS, sender=sender)
    site.gateway.mta.delivered(2)
    rows_of(site, page, "messages?sender=benches", 2)
    for key in "jxjx":
        page.keyboard.press(key)
    assert "Blocked one@benches.test, two@benches.test" in press(page, "Block sender")
    wait_for(lambda: all(is_refused(site, sender) for sender in senders), "the block")
    with page.expect_navigation():
        page.keyboard.press("u")
    wait_for(lambda: not is_refused(site, senders[0]), "the undo")
    rows_of(site, page, "messages?sender=benches&action=accept", 2)
    page.get_by_label("Select all").check()
    assert "Learnt 2 messages" in press(page, "Spam")
    assert "Undone" in press(page, "Undo")
    assert not site.gateway.lines("history", "--corrections", "--from=benches")
    page.goto(f"{site.url}/messages?sender=benches&action=reject")
    page.locator("[name=ids]").first.check()
    page.keyboard.press("Enter")
    expect(page.locator(".reasons")).to_contain_text(f"benches.test (added by {ADMIN} on ")
    with page.expect_download() as download:
        page.goto(f"{site.url}/messages?sender=benches&action=accept")
        page.get_by_text("Export CSV").click()
    assert download.value.path().read_text().count("Benches") == 2


def test_a_slider_shows_what_would_change(site, page):
    site.gateway.send(mail("Unclaimed beneficiary", "Slid"), TAGS)
    site.gateway.mta.delivered(1)
    rows_of(site, page, "messages?subject=Slid", 1)
    page.goto(f"{site.url}/thresholds")
    page.get_by_role("slider").first.press("End")
    expect(page.locator("pre")).to_contain_text("tag = false")
    expect(page.locator("tr", has_text="Slid")).to_contain_text("Tagged → Accepted")
    assert "tag=off" in page.url


def test_a_user_follows_their_digest_and_releases_their_own_copy(site, visitor):
    gateway, page = site.gateway, visitor
    gateway.send(mail(SPAM_TEXT, "For both"), HOLDS, HOLDS_TOO)
    gateway.run("quarantine", "digest", "--again")
    digest = email.message_from_bytes(gateway.copies(2)[HOLDS_TOO], policy=email.policy.default)
    (link,) = re.findall(r"https://\S+", digest.get_body(["plain"]).get_content())
    assert f'href="{link}"' in digest.get_body(["html"]).get_content()
    page.goto(link)
    assert HOLDS not in page.content()
    for is_meant in (False, True):
        page.get_by_label("Select For both").check()
        assert "leaves in 10 seconds" in press(page, "Release")
        assert is_meant or "Undone" in press(page, "Undo")
    assert b"For both" in gateway.copies(1)[HOLDS_TOO]
    assert "too late" in press(page, "Undo")
    assert [each["recipients"] for each in gateway.held() if each["subject"] == "For both"] == [
        [HOLDS]
    ]
    page.get_by_label("Address or domain").fill("pest.test")
    page.get_by_role("combobox").select_option("block")
    press(page, "Add")
    wait_for(lambda: is_refused(site, "a@pest.test", HOLDS_TOO), "the user's block")
    assert not is_refused(site, "a@pest.test", HOLDS)
