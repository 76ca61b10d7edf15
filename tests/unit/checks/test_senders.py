"""What a correction means for the sender's next mail, and that a forger gains nothing by it."""

import time
from dataclasses import replace

import pytest
from msgspec import structs

from postsift.engine.checks.corrections import quorum_of
from postsift.engine.evaluation.pupil import Pupil
from postsift.engine.feedback.feedback import Feedback
from postsift.engine.settings.policy import Policy
from postsift.engine.store.recording import entry_of
from postsift.engine.verdict import Envelope
from tests.rigs.mail import (
    HAM_TEXT,
    NOTICE,
    OFFER,
    PITCH,
    SPAM_TEXT,
    VARIANT,
    VERIFIER,
    mail,
    multipart,
    proven,
)

PAT, SAM = "pat@example.org", "sam@example.org"
HOME, ELSEWHERE = "203.0.113.9", "198.51.100.7"
STATEMENT = (
    "Your unclaimed balance is ready, and the beneficiary named on the account is unchanged."
)


def forged(*parts, **fields):
    return proven(*parts, outcome="fail", **fields)


class Site:
    """Learns from mail as it was scanned, with its proof and its network."""

    def __init__(self, judge, model):
        self.judge, self.pupil = judge, Pupil(model, quorum_of(Policy()))

    def gets(self, raw, to=PAT, ip=HOME, policy=""):
        feedback = self.pupil.feedback
        return self.judge(raw, policy + VERIFIER, feedback, client_ip=ip, recipients=(to,))

    def lesson(self, raw, ip=HOME):
        return entry_of(Envelope(ip), self.gets(raw, ip=ip), "", Policy()).lesson

    def learns(self, raw, is_spam, user="", ip=HOME):
        self.pupil.learn([(self.lesson(raw, ip), is_spam, user)])

    def codes(self, raw, **how):
        return {reason.code for reason in self.gets(raw, **how).reasons}


@pytest.fixture
def site(judge, stand_in):
    return Site(judge, stand_in)


@pytest.mark.parametrize("make", [proven, mail])
def test_a_junked_senders_next_pitch_is_tagged_for_that_user_alone(site, make):
    before = site.gets(make(OFFER, "Windows"), SAM).score
    site.learns(make(PITCH), True, PAT)
    verdict = site.gets(make(OFFER, "Windows"), policy="actions.reject = 6\n")
    assert (verdict.action, verdict.reasons[-1].code) == ("tag", "SENDER_JUNKED")
    assert site.gets(make(OFFER, "Windows"), SAM).score == before
    assert site.gets(make(OFFER, "Windows", "b@sender.test")).action == "accept"


@pytest.mark.parametrize("user", [PAT, ""])
def test_a_rescued_senders_next_mail_is_accepted_only_with_proof(site, user):
    site.learns(proven(SPAM_TEXT), False, user)
    assert site.gets(proven(STATEMENT, "Statement")).action == "accept"
    assert site.gets(forged(STATEMENT, "Statement")).action == "tag"
    assert site.gets(proven(STATEMENT, "Statement"), SAM).action == ("tag" if user else "accept")


def test_a_rescue_excuses_no_program_and_no_copy_with_a_new_link(site):
    site.learns(proven(NOTICE), False, PAT)
    program = b'Content-Type: application/octet-stream; name="a.exe"\r\n\r\nAAAA'
    head = proven().partition(b"Content-Type")[0]
    assert site.gets(head + multipart(mail(), program)).action == "tag"
    assert site.gets(proven(NOTICE.replace("bank.test", "evil.test"))).action == "tag"


def test_the_latest_word_on_a_sender_holds_and_the_users_beats_the_admins(site):
    site.learns(proven(SPAM_TEXT), False, PAT)
    site.learns(proven(PITCH), True, PAT)
    site.learns(proven(HAM_TEXT), False)
    assert site.gets(proven(OFFER, "Windows")).action == "tag"
    site.learns(proven(NOTICE), False, PAT)
    assert site.gets(proven(STATEMENT, "Statement")).action == "accept"


@pytest.mark.parametrize("user", [PAT, ""])
def test_a_forger_cannot_spoil_the_real_sender(site, user):
    real = [proven(text + "https://sender.test/") for text in (PITCH, OFFER)]
    before = [site.gets(each).score for each in real]
    for number in range(4):
        site.learns(forged(f"{PITCH}https://sender.test/ {number}"), True, user, ELSEWHERE)
    assert [site.gets(each).score for each in real] == before
    assert site.gets(forged(VARIANT)).action == "tag"


def test_without_any_proof_the_network_tells_a_sender_from_his_forger(site):
    site.learns(mail(PITCH), True, PAT, ELSEWHERE)
    actions = [site.gets(mail(OFFER, "Windows"), ip=ip).action for ip in (HOME, "198.51.100.99")]
    assert actions == ["accept", "tag"]


def test_a_well_known_senders_mail_is_not_taken_for_its_phishing_copy(site):
    real = proven(PITCH + "https://www.paypal.com/", author="service@paypal.com")
    before = site.gets(real).score
    site.learns(proven(PITCH + "https://evil.test/", author="service@evil.test"), True)
    assert site.gets(real).score == before


def test_a_small_shops_receipt_is_not_taken_for_its_copy_but_a_campaigns_next_domain_is(site):
    def signed(domain):
        return proven(f"{PITCH}Garden Benches https://{domain}/", author=f"a@{domain}")

    before = site.gets(signed("gardenbenches.test")).score
    site.learns(signed("billing-desk.test"), True)
    assert site.gets(signed("gardenbenches.test")).score == pytest.approx(before, abs=0.01)
    assert site.gets(signed("payment-desk.test")).action == "tag"


def test_with_no_network_known_links_tell_a_sender_from_his_forger(site):
    colleague = {"author": "sam@example.org"}
    for raw in (mail(PITCH + "https://evil.test/"), mail(PITCH, **colleague)):
        site.learns(raw, True, PAT, ip="")
    for raw, action in (
        (mail(OFFER + "https://sender.test/"), "accept"),
        (mail(OFFER + "https://worse.test/"), "tag"),
        (mail(OFFER, **colleague), "accept"),
    ):
        assert site.gets(raw).action == action


def test_one_junked_pitch_does_not_tag_a_stranger_who_shares_a_sentence_and_a_network(site):
    site.learns(proven(PITCH), True, PAT)
    verdict = site.gets(proven(PITCH[-130:] + " The quote is enclosed.", author="b@other.test"))
    assert verdict.action == "accept" and verdict.reasons[-1].code == "LIKE_SPAM"


def test_phishing_cannot_spoil_the_sites_own_links(site):
    site.learns(mail(PITCH + "https://www.example.org/"), True)
    assert "LINK_REPUTE" not in site.codes(mail(OFFER + "https://example.org/", author="b@b.test"))


def test_a_junk_move_by_mistake_spares_list_threads_and_ends_with_any_rescue(site):
    site.learns(mail(PITCH), True, PAT)
    thread = "List-Post: <mailto:list@lists.test>\nIn-Reply-To: <0@lists.test>\n"
    assert [site.gets(mail(OFFER, headers=h)).action for h in ("", thread)] == ["tag", "accept"]
    site.learns(mail(HAM_TEXT), False, PAT)
    assert [site.gets(mail(text)).action for text in (OFFER, SPAM_TEXT)] == ["accept", "tag"]


def test_the_latest_word_on_a_newsletter_holds(site):
    for number, is_spam in enumerate((False, True, False)):
        site.learns(mail(f"{PITCH} Edition {number}"), is_spam, PAT)
        assert site.gets(mail(f"{PITCH} Edition 9")).is_spam == is_spam


@pytest.mark.parametrize(
    ("code", "spam", "later", "ip"),
    [
        ("ADDRESS_REPUTE", proven(PITCH), proven(OFFER), ELSEWHERE),
        ("DOMAIN_REPUTE", proven(PITCH), proven(OFFER, author="b@mail.sender.test"), ELSEWHERE),
        (
            "LINK_REPUTE",
            mail(PITCH + "https://benches.test/a"),
            mail(OFFER + "https://www.benches.test/b", author="b@other.test"),
            ELSEWHERE,
        ),
        ("NETWORK_REPUTE", mail(PITCH), mail(OFFER, author="b@other.test"), "203.0.113.77"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_reputation_comes_from_the_admin_or_a_quorum(site, code, spam, later, ip):
    before = site.gets(later, SAM, ip).score
    for user in ("a", "b", "c"):
        assert site.gets(later, SAM, ip).score == before
        site.learns(spam, True, user)
    assert code in site.codes(later, to=SAM, ip=ip) and site.gets(later, SAM, ip).score > before
    assert code not in site.codes(later, to=SAM, ip=ip, policy=f"points.{code.lower()} = 0\n")


def test_one_bad_customer_does_not_condemn_a_free_mail_host(site):
    for number in range(5):
        site.learns(proven(f"{PITCH} {number}", author=f"pest{number}@gmail.com"), True)
    assert not [c for c in site.codes(proven(author="kim@gmail.com")) if c.endswith("_REPUTE")]
    assert "ADDRESS_REPUTE" in site.codes(proven(OFFER, author="pest1@gmail.com"))


def test_a_network_or_link_that_ordinary_mail_shares_has_no_bad_name(site):
    tracked = "https://tracker.test/"
    site.pupil.accept(site.lesson(mail(HAM_TEXT + tracked, author="kim@friend.test")))
    site.learns(mail(PITCH + tracked), True)
    codes = site.codes(mail(OFFER + tracked, author="b@other.test"))
    assert not codes & {"LINK_REPUTE", "NETWORK_REPUTE"}


def test_a_good_name_cannot_be_borrowed(site):
    site.learns(proven(NOTICE), False)
    colleague = {"text": STATEMENT + " https://bank.test/", "author": "b@sender.test"}
    assert "DOMAIN_REPUTE" in site.codes(proven(**colleague))
    assert not [code for code in site.codes(forged(**colleague)) if code.endswith("_REPUTE")]


def test_a_lesson_without_provenance_does_not_spoil_a_proven_sender(site):
    lesson = site.lesson(mail(PITCH + "https://evil.test/"))
    unknown = structs.replace(lesson.provenance, proof="unknown", network="")
    site.pupil.learn([(structs.replace(lesson, provenance=unknown), True, PAT)])
    assert site.gets(proven(OFFER, "Windows")).action == "accept"
    assert site.gets(proven(OFFER + "https://evil.test/", "Windows")).action == "tag"


def test_one_users_rescue_makes_a_sender_familiar_to_nobody(site):
    site.learns(proven(PITCH), False, PAT)
    for to, sightings in ((PAT, 0), (SAM, 1)):
        verdict = site.gets(proven(VARIANT), to)
        assert len(entry_of(Envelope(HOME), verdict, "", Policy()).contacts) == sightings


def test_a_sender_becomes_familiar_with_the_weeks_and_not_with_volume(site, monkeypatch):
    now, contacts = time.time(), set()
    monkeypatch.setattr(time, "time", lambda: now)
    site.pupil.feedback = replace(Feedback(), contacts=contacts)
    for _ in range(3):
        for _ in range(5):
            assert "FAMILIAR" not in site.codes(proven())
            verdict = site.gets(proven())
            contacts.update(entry_of(Envelope(HOME), verdict, "", Policy(), contacts).contacts)
        now += 7 * 86400
    assert len(contacts) == 3 and "FAMILIAR" in site.codes(proven())
    assert "FAMILIAR" not in site.codes(forged())
    now += 30 * 7 * 86400
    assert "FAMILIAR" not in site.codes(proven())
