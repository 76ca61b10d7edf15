"""The console's gate, API and deeds, within one process, on SQLite and on PostgreSQL."""

import csv
import io
import json
import random
import re
import subprocess
import sys
import time
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote
from urllib.request import Request, urlopen

import pytest
from argon2 import PasswordHasher
from sqlalchemy import select

from postsift.engine.scan import scan
from postsift.engine.site import Site, access, lists
from postsift.engine.store import history, samples, tables
from postsift.engine.store.audit import Actor
from postsift.engine.store.entries import first_id_at
from postsift.engine.store.recording import entry_of
from postsift.engine.verdict import Envelope
from postsift.web.app import create_app
from postsift.web.console import Console, Doctor
from postsift.web.operation import OPERATIONS
from postsift.web.sample_week import hold
from tests.rigs.common import NO_DNS, NO_SMTP, POSTSIFT, postsift
from tests.rigs.console import ADMIN, PASSWORD
from tests.rigs.mail import PITCH, SPAM_TEXT, mail
from tests.rigs.stand_in import NAME, install_stand_in

PAT, KIM, LEE = (f"{name}@example.org" for name in ("pat", "kim", "lee"))
POLICY = f"""
[actions]
quarantine = 5
[recipients."{LEE}"]
quarantine = false
[web]
url = "http://localhost"
{NO_DNS}{NO_SMTP}"""
ROOT_USER = Actor("root")
on_one_database = pytest.mark.parametrize("databases", ["sqlite"], indirect=True)


class Web(SimpleNamespace):
    def arrives(self, raw, *to, login=""):
        envelope = Envelope("203.0.113.9", "mail.sender.test", "a@sender.test", to)
        verdict = scan(envelope, raw, self.site.policy, self.site.model)
        entry = entry_of(envelope, verdict, f"Q{time.time_ns()}", self.site.policy)
        with self.site.databases.site() as database:
            history.add_entries(database, [entry])
            if verdict.action == "quarantine":
                hold(database, entry, verdict, raw)
                database.execute(
                    tables.held.update().where(tables.held.c.entry == entry.id).values(login=login)
                )
        return entry

    def held_id(self, *arguments, **options):
        return self.site.quarantine.of_entry(self.arrives(*arguments, **options)).id

    def api(self, path, body=None, token=None, status=200):
        headers = {"Authorization": f"Bearer {token or self.token}"}
        method = "GET" if body is None else "POST"
        answer = self.app.test_client().open(
            f"/api{path}", method=method, json=body, headers=headers
        )
        assert answer.status_code == status, answer.text
        return answer.json or answer.text

    def link_token(self, address):
        return self.site.access.link_for(address, ROOT_USER).rpartition("/")[2]

    def sign_in(self, password=PASSWORD, name=ADMIN, ip="127.0.0.1", query=""):
        client = self.app.test_client()
        client.environ_base["REMOTE_ADDR"] = ip
        form = {"csrf": csrf_in(client.get("/login")), "name": name, "password": password}
        return client, client.post(f"/login{query}", data=form)


def csrf_in(answer):
    return re.search(r'name="csrf" value="(\w+)"', answer.text)[1]


@pytest.fixture
def web(databases, usual_site, monkeypatch):
    monkeypatch.setattr(access, "_hasher", PasswordHasher(1, 8, 1))
    access._decoy.cache_clear()
    folder = databases.state.folder
    (folder / "policy.toml").write_text(POLICY)
    install_stand_in(folder)
    site = Site(databases, folder / "policy.toml")
    site.access.add_admin(ADMIN, PASSWORD, ROOT_USER)
    doctor = Doctor([sys.executable, "-c", "raise SystemExit('broken')"], {})
    token = site.access.new_token("script", 1, ROOT_USER)
    return Web(site=site, app=create_app(Console(site, doctor)), token=token)


@on_one_database
def test_nothing_answers_without_a_login(web):
    client, link = web.app.test_client(), web.link_token(PAT)
    for rule in web.app.url_map.iter_rules():
        path = re.sub(r"<.*?>", "x", rule.rule)
        for method in rule.methods - {"OPTIONS"} if path not in ("/login", "/static/x") else ():
            status = 401 if path.startswith("/api") else 403 if path.startswith("/my") else 303
            for headers in ({}, {"Authorization": "Bearer wrong.é"}):
                answer = client.open(path, method=method, headers=headers)
                assert answer.status_code == status, path
                assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
    for each in OPERATIONS.values():
        path, body = re.sub(r"<.*?>", "x", each.path), {} if each.method == "POST" else None
        web.api(path, body, token=web.token if each.is_for_mailbox else link, status=403)


@on_one_database
def test_forms_need_their_token_and_lead_only_home(web):
    client, answer = web.sign_in(query="?next=//evil.test/")
    assert answer.location == "/" and "HttpOnly" in answer.headers["Set-Cookie"]
    form = {"entry": "a.test", "list": "block", "back": "/\\evil.test"}
    assert client.post("/do/add_entry", data=form).status_code == 403
    assert client.post("/api/lists/add", data=form).status_code == 401
    assert client.get("/do/add_entry", query_string=form).status_code == 405
    form["csrf"] = csrf_in(client.get("/lists"))
    foreign = {"Sec-Fetch-Site": "cross-site"}
    assert client.post("/do/add_entry", data=form, headers=foreign).status_code == 403
    assert not web.site.lists.kept()
    assert client.post("/do/add_entry", data=form).location == "/"
    assert web.site.lists.kept()[0].who == ADMIN
    stolen = client.get_cookie("postsift").value
    client.post("/logout", data=form)
    client.set_cookie("postsift", stolen)
    assert client.get("/lists").status_code == 303


def test_attempts_are_limited_but_cannot_lock_an_admin_out(web):
    def status(password, ip, name=ADMIN):
        return web.sign_in(password, name, ip)[1].status_code

    assert status(PASSWORD, "192.0.2.1") == 303
    assert [status("wrong", f"2001:db8::{n}") for n in range(6)] == [401] * 5 + [429]
    assert status(PASSWORD, "2001:db8::99") == 429
    assert {status("wrong", f"198.51.100.{n}") for n in range(15)} == {401}
    assert (status(PASSWORD, "198.51.100.99"), status(PASSWORD, "192.0.2.1")) == (429, 303)
    assert status("", "192.0.2.7", name="typed\0 my password here") == 401
    log = web.api("/audit?text=failed")["deeds"]
    assert len(log) == 21 and (log[0]["who"], log[0]["client"]) == ("(unknown name)", "192.0.2.7")


@on_one_database
def test_the_commands_give_and_end_access(web):
    def run(*arguments, **options):
        return postsift("web", *arguments, f"--state={web.site.state.folder}", **options)

    assert "needs 10" in run("user", "add", "kim", stdin=b"short\n", status=1)
    run("user", "add", "Kim", stdin=b"with spaces \xc3\xa9\n")
    token, (client, _) = run("token", "kim").strip(), web.sign_in("with spaces é", "kim")
    assert client.get("/").status_code == 200 and web.api("/history", token=token)
    with web.site.databases.site() as database:
        kept = repr([database.rows(select(t)) for t in (tables.admins, tables.credentials)])
    assert "$argon2id$" in kept and token not in kept
    run("user", "remove", "kim")
    assert client.get("/").status_code == 303
    web.api("/history", token=token, status=401)


def test_a_user_reaches_only_their_own_mail(web):
    shared = web.held_id(mail(SPAM_TEXT, "Shared"), PAT, KIM)
    others = [
        web.held_id(mail(SPAM_TEXT, "Secret"), KIM),
        web.held_id(mail(SPAM_TEXT), PAT, login="x"),
    ]
    tagged, token = web.arrives(mail(SPAM_TEXT, "Secret"), LEE), web.link_token(PAT)
    own = web.api("/my", token=token)
    assert [each["id"] for each in own["held"]] == [shared] and not own["tagged"]
    assert KIM not in repr([own, web.api(f"/my/held/{shared}", token=token)])
    unknown = web.api(f"/my/held/{'0' * 16}", token=token, status=404)
    for name in (*others, tagged.name, tagged.queue_id):
        for path, more in (
            *(("release", {}), ("delete", {})),
            *(("report", {"label": "ham"}), ("senders", {"list": "block"})),
        ):
            assert web.api(f"/my/{path}", {"ids": [name], **more}, token, 404) == unknown
    for path in (others[0], f"{others[0]}/preview"):
        assert web.api(f"/my/held/{path}", token=token, status=404) == unknown
    by_admin = web.api("/lists/add", {"entry": "a.test", "list": "block"})["undo"]
    web.api("/my/undo", {"id": by_admin}, token, 404)
    web.api("/my/lists/remove", {"entry": "a.test"}, token, 404)
    for entry in ("0.0.0.0/0", "*.com"):
        web.api("/my/lists/add", {"entry": entry, "list": "allow_unverified"}, token, 400)
    assert KIM not in web.api("/my/delete", {"ids": [shared], "learn": True}, token)["text"]
    copies = web.api(f"/quarantine/{shared}")["message"]["copies"]
    assert {each["recipient"]: each["state"] for each in copies} == {PAT: "deleted", KIM: "held"}
    web.api("/my/report", {"ids": [tagged.name], "label": "ham"}, web.link_token(LEE))
    assert {each["user"] for each in web.api("/corrections")["corrections"]} == {PAT, LEE}


def test_a_mailbox_has_the_mail_for_its_tags(web):
    web.site.policy_file.write_text(POLICY.replace(LEE, "tags.test"))
    web.site = Site(web.site.databases, web.site.policy_file)
    names = "l_e@tags.test", "L_e+shop@tags.test", "lee+shop@tags.test", "l_e.x@tags.test"
    *own, other, _ = (web.arrives(mail(SPAM_TEXT), to).name for to in names)
    token = web.link_token("l_e+news@tags.test")
    assert [each["id"] for each in web.api("/my", token=token)["tagged"]] == own[::-1]
    web.api("/my/report", {"ids": own, "label": "ham"}, token)
    web.api("/my/report", {"ids": [other], "label": "ham"}, token, 404)
    held = web.held_id(mail(SPAM_TEXT), PAT)
    page = web.sign_in()[0].get("/quarantine", query_string={"recipient": "pat+x@example.org"})
    assert held in page.text and f'type="hidden" name="recipient" value="{PAT}"' in page.text


@on_one_database
def test_a_user_keeps_to_their_limit_and_is_not_told_of_the_database(web, monkeypatch):
    monkeypatch.setattr(lists, "_ENTRIES_A_USER", 2)
    ids = [web.held_id(mail(SPAM_TEXT, author=f"{name}@spam.test"), PAT) for name in "abc"]
    token, client = web.link_token(PAT), web.app.test_client()
    web.api("/my/senders", {"ids": ids, "list": "block"}, token, 400)
    for name in ("block", "allow"):
        web.api("/my/senders", {"ids": ids[:2], "list": name}, token)
    form = {"csrf": csrf_in(client.get(f"/my/{token}")), "entry": "a@spam.test"}
    with web.site.databases.site() as database:
        tables.audit.drop(database.connection)
    answer = client.post(f"/my/{token}/do/my_remove_entry", data=form, follow_redirects=True)
    assert answer.status_code == 503 and str(web.site.state.folder) not in answer.text


@on_one_database
def test_a_link_is_signed_expires_and_changes_nothing(web, monkeypatch):
    def everything():
        with web.site.databases.site() as database:
            return [database.rows(select(table)) for table in tables.metadata.tables.values()]

    name = web.held_id(mail(f"<p>{SPAM_TEXT}", kind="text/html"), PAT)
    token, other, client = web.link_token(PAT), web.link_token(KIM), web.app.test_client()
    before = everything()
    for path in ("", f"/held/{name}", f"/held/{name}/preview"):
        assert client.get(f"/my/{token}{path}").status_code == 200
    assert client.post(f"/my/{token}/do/my_delete", data={"ids": name}).status_code == 403
    assert everything() == before
    address, until, signature = token.split(".")
    for forged in (f"{other.split('.')[0]}.{until}.{signature}", f"{address}.9{until}.{signature}"):
        assert client.get(f"/my/{forged}").status_code == 403
    monkeypatch.setattr(time, "time", lambda: int(until) + 1)
    assert "expired" in client.get(f"/my/{token}").text


def test_each_deed_is_logged_and_undone_once(web):
    entry, name = web.arrives(mail(PITCH), PAT), web.held_id(mail(SPAM_TEXT), PAT)

    def state():
        listed = [(each["entry"], each["list"]) for each in web.api("/lists")["entries"]]
        labels = [each["label"] for each in web.api("/corrections")["corrections"]]
        copies = web.api(f"/quarantine/{name}")["message"]["copies"]
        suspended = [a for a in web.api("/accounts")["accounts"] if a["state"] == "suspended"]
        return listed, labels, copies[0]["state"], suspended, web.site.models.listed()[0]

    web.api("/learn", {"ids": [entry.name], "label": "ham"})
    assert web.api("/senders", {"ids": [entry.name], "list": "allow"})["warnings"]
    for model in ("starter", NAME):
        web.api("/models/use", {"name": model})
    assert [each["is_current"] for each in web.api("/models")["models"]] == [True, False]
    before = state()
    for path, body in (
        ("/learn", {"ids": [entry.name], "label": "spam"}),
        ("/senders", {"ids": [entry.name], "list": "block"}),
        ("/senders", {"ids": [entry.name], "list": "block", "reach": "domain"}),
        ("/lists/remove", {"entry": "a@sender.test"}),
        ("/quarantine/release", {"ids": [name, "0" * 16], "wait": 60, "learn": True}),
        ("/quarantine/delete", {"ids": [name], "learn": True}),
        ("/accounts/suspend", {"login": "pat"}),
        ("/models/use", {"name": "starter"}),
        ("/models/rollback", {}),
    ):
        done = web.api(path, body)
        (logged,) = web.api("/audit?limit=1")["deeds"]
        assert (logged["who"], logged["text"]) == ("token script", done["text"])
        assert state() != before, path
        web.api("/undo", {"id": done["undo"]})
        assert state() == before, path
        web.api("/undo", {"id": done["undo"]}, status=400)
    assert web.site.policy_file.read_text() == POLICY
    failed = web.api("/quarantine/release", {"ids": [name]})
    assert f"{PAT} did not get {name}" in failed["warnings"][0] and not failed["undo"]


@on_one_database
def test_an_undo_spares_what_was_changed_since(web):
    ids = [web.arrives(mail(PITCH), PAT).name]
    for path, field, values, listing, key in (
        ("/senders", "list", ("allow", "block"), "/lists", "entries"),
        ("/learn", "label", ("ham", "spam"), "/corrections", "corrections"),
    ):
        first, second = (web.api(path, {"ids": ids, field: each})["undo"] for each in values)
        assert "changed again" in web.api("/undo", {"id": first}, status=400)["error"]
        assert [each[field] for each in web.api(listing)[key]] == [values[1]]
        for name in (second, first):
            web.api("/undo", {"id": name})
        assert not web.api(listing)[key]


@on_one_database
@pytest.mark.parametrize("author", ["<*@bank.test>", "<@bank.test>", "<a@*.bank.test>"])
def test_a_sender_cannot_widen_their_own_block(web, author):
    entry = web.arrives(mail(PITCH, author=author), PAT)
    web.api("/senders", {"ids": [entry.name], "list": "block", "reach": "domain"}, status=400)


def test_search_pages_and_export(web):
    subjects = ["=1+1", "b; @SUM(1)", "4E21", 'Grüße, "plain"']
    for subject in subjects:
        web.arrives(mail(PITCH, subject), PAT)
    first = web.api("/history?limit=3&since=1h&recipient=PAT&text=benches&action=accept")
    rest = web.api(f"/history?before={first['next']}")
    assert [m["subject"] for m in first["messages"] + rest["messages"]] == subjects[::-1]
    assert not rest["next"] and not web.api("/history?subject=benches")["messages"]
    rows = csv.DictReader(io.StringIO(web.api("/history.csv").removeprefix("\ufeff")))
    assert [row["subject"] for row in rows][::-1] == ["'=1+1", "b;' @SUM(1)", "'4E21", subjects[3]]
    page = web.sign_in()[0].get("/messages?limit=3&text=&endpoint=x&_scheme=y")
    assert (
        f'"/messages?limit=3&amp;endpoint=x&amp;_scheme=y&amp;before={first["next"]}"' in page.text
    )
    for bad in ("limit=0", "since=soon", "action=x", "sendr=a", "text=%00", "before=1e9"):
        assert web.api(f"/history?{bad}", status=400)["error"]
    assert web.api(f"/history?before={'9' * 19}&since=0001-01-02&until=9999-01-01")["messages"]


def test_figures_are_exact_until_they_are_sampled(web, monkeypatch):
    ham, spam = (
        web.arrives(mail(PITCH), PAT),
        web.arrives(mail(SPAM_TEXT, author="b@spam.test"), LEE),
    )
    start = time.time() - 86400
    more = [(spam if n % 4 else ham)._replace(id=first_id_at(start + 60 * n)) for n in range(398)]
    with web.site.databases.site() as database:
        history.add_entries(database, more)
    for most, slack in ((400, 0), (390, 60)):
        monkeypatch.setattr(samples, "MOST", most)
        found, tried = web.api("/overview"), web.api("/thresholds?tag=off")
        assert (found["total"], found["counts"]["tag"]) == (400, 299)
        assert bool(found["sampled"]) == bool(tried["sampled"]) == bool(slack)
        assert found["senders"][0]["name"] == "b@spam.test"
        for count in (
            found["senders"][0]["messages"],
            found["recipients"][0]["flagged"],
            tried["changed"],
        ):
            assert abs(count - 299) <= slack
        assert {(c["now"], c["then"]) for c in tried["latest_changes"]} == {("tag", "accept")}
    # The recipient of the spam has switched this threshold off for themselves.
    assert not web.api("/thresholds?quarantine=1")["changed"]


@on_one_database
def test_no_threshold_would_refuse_mail_for_the_postmaster(web):
    for to in (PAT, "postmaster@example.org"):
        web.arrives(mail(SPAM_TEXT), to)
    (change,) = web.api("/thresholds?reject=5")["latest_changes"]
    assert (change["message"]["recipients"], change["then"]) == ([PAT], "reject")


@on_one_database
def test_a_trial_is_explained_and_leaves_nothing(web):
    web.api("/lists/add", {"entry": "late.test", "list": "block"})
    raw = mail(SPAM_TEXT + "https://bank.test/a").decode()
    found = web.api("/try", {"message": raw, "to": f"{PAT}, {LEE}"})
    assert found["message"]["actions"] == {PAT: "quarantine", LEE: "tag"}
    spans = found["reading"]["spans"]
    assert {"beneficiary", "unclaimed"} <= {s["text"].lower() for s in spans if s.get("points")}
    assert sum(span.get("attention", 0) for span in spans) == pytest.approx(1, abs=0.1)
    assert found["reading"]["links"] == [{"host": "bank.test", "target": "https://bank.test/a"}]
    assert (
        web.api("/try", {"message": raw, "sender": "a@late.test"})["message"]["action"] == "reject"
    )
    assert not web.api("/history")["messages"]


@on_one_database
def test_html_that_would_exhaust_a_parser_costs_only_its_preview(web):
    bomb = "<p>" + "".join(f"<b class={n}>" for n in range(9000)) + "<p>x" * 9000
    entry = web.arrives(mail(SPAM_TEXT), PAT)
    name = web.site.quarantine.of_entry(entry).id
    head, blank_line, body = mail(bomb, kind="text/html").partition(b"\r\n\r\n")
    with web.site.databases.site() as database:
        database.execute(tables.held_data.update().values(head=head + blank_line, body=body))
    assert web.api(f"/quarantine/{name}/preview") == {"html": None}


@on_one_database
def test_the_reference_has_every_operation_and_faults_are_told(web):
    reference = web.api("/openapi.json")
    described = [each for methods in reference["paths"].values() for each in methods.values()]
    assert len(described) == len(OPERATIONS) and all(each["summary"] for each in described)
    assert web.api("/doctor")["findings"][0]["text"] == "doctor failed: broken"
    web.site.policy_file.write_text("[actions]\ntag = 7" + NO_DNS + NO_SMTP)
    assert web.api("/thresholds")["current"]["tag"] == 7
    web.site.policy_file.write_text("[actions")
    assert web.api("/thresholds")["current"]["tag"] == 7
    web.site.databases.local_path.write_bytes(b"damaged" * 1000)
    assert web.api("/history", status=503) == {"error": "the database does not answer"}


ODD = "", " ", "é😀", "%_|\\", "\0", "x" * 5000, "-1", "1e999", "nan", "9" * 30, "/", "a/@1", "@"


@on_one_database
def test_no_odd_value_in_any_parameter_is_a_crash(web):
    entry = web.arrives(mail(SPAM_TEXT), PAT)
    usual = {"ids": [entry.name], "id": "x", "label": "ham", "list": "block", "entry": "a.test"}
    usual |= {"login": "pat", "name": NAME, "digest": "0", "message": "Subject: a"}
    client, chance = web.app.test_client(), random.Random(0)
    for each in OPERATIONS.values():
        token = web.link_token(PAT) if each.is_for_mailbox else web.token
        names = each.parameters.__struct_fields__
        for name, value in [(n, v) for n in names for v in chance.sample(ODD, 5)]:
            given = {n: usual[n] for n in names if n in usual} | {name: value}
            in_path = quote(given.pop("id"), safe="") if "<" in each.path else ""
            answer = client.open(
                "/api" + re.sub(r"<.*?>", in_path, each.path),
                method=each.method,
                query_string=given,
                headers={"Authorization": f"Bearer {token}"},
            )
            assert answer.status_code < 500 and answer.text, (each.path, name, value[:20])


def test_the_demo_opens_on_a_week_of_mail():
    with subprocess.Popen([*POSTSIFT, "demo", "--web"], stdout=subprocess.PIPE, text=True) as demo:
        try:
            said = "".join(takewhile(lambda line: "Ctrl-C" not in line, demo.stdout))
            link, maildir = re.search(r"page: +(\S+).*ends in (\S+)", said, re.DOTALL).groups()
            url, _, token = link.partition("/my/")

            def call(path, body=None):
                headers = {"Authorization": f"Bearer {token}"}
                return json.load(urlopen(Request(f"{url}/api/my{path}", body, headers)))

            own = call("")
            assert own["held"] and own["tagged"]
            assert not call("/release", f"ids={own['held'][0]['id']}".encode())["warnings"]
            assert len(list(Path(maildir, "new").iterdir())) >= 1
        finally:
            demo.terminate()
    assert not Path(maildir).exists()
