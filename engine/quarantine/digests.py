"""Tells each recipient of their held mail, once a day, and the admin of what is left over.

The admin's digest lists the copies whose recipients must not or cannot be written to: strangers to
whom one of the site's users sent spam, spam traps, and mailboxes that refuse their digest. It also
lists viruses, which a recipient might ask for.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import NamedTuple

from sqlalchemy import and_, delete, or_, select, update

from postsift.engine.checks.clamav import VIRUS
from postsift.engine.mail.addresses import canonical_address, domain_of, organisation
from postsift.engine.policy.outcomes import OUTGOING
from postsift.engine.quarantine import passes
from postsift.engine.quarantine.digest_text import Line, digest_text
from postsift.engine.quarantine.handover import NotHandedOver, send_notice
from postsift.engine.settings.policy import Policy
from postsift.engine.settings.sections import QuarantineSettings
from postsift.engine.settings.site import SiteSettings
from postsift.engine.settings.web import WebSettings
from postsift.engine.store.database import Database
from postsift.engine.store.held import ITS_COPY, ON_THE_WAY
from postsift.engine.store.mailbox_links import link_for
from postsift.engine.store.tables import digests, held, held_copies

# In place of a recipient. No address is empty.
_ADMIN = ""
# What does not fit is listed the next day.
_MOST_LINES = 1000
# A copy that has failed this often has been on its way for a quarter of an hour.
_STUCK_TRIES = 9
_UNTOLD = and_(
    held_copies.c.told == 0,
    or_(
        held_copies.c.state == "held",
        and_(held_copies.c.state.in_(ON_THE_WAY), held_copies.c.tries >= _STUCK_TRIES),
    ),
)


class Sent(NamedTuple):
    # How many copies each digest listed, by its address.
    listed: dict[str, int]
    # Those with new held mail who have had today's digest.
    postponed: list[str]
    faults: list[str]


def todays_hour(policy: Policy) -> float:
    hour = policy[QuarantineSettings].digest_hour
    return datetime.now().replace(hour=hour, minute=0, second=0, microsecond=0).timestamp()


def send_digests(
    database: Database,
    policy: Policy,
    until: float,
    again: bool = False,
    must_stop: Callable[[], bool] = lambda: False,
) -> Sent:
    """Of the mail that was held before `until`. With `again`, also a second time in one day."""
    sent, for_admin = Sent({}, [], []), []
    database.execute(delete(digests).where(digests.c.due < time.time()))
    waiting = select(held_copies.c.recipient).join(held, ITS_COPY).where(_UNTOLD)
    for (recipient,) in database.rows(waiting.where(held.c.time < until).distinct()):
        if must_stop():
            return sent
        may_hear = _may_be_told(recipient, policy)
        groups = defaultdict(list)
        for line in _lines(database, recipient):
            is_for_admin = line.login or line.has(VIRUS) or line.has(OUTGOING)
            is_theirs = not is_for_admin and line.state == "held"
            groups[may_hear and is_theirs].append(line)
        for_admin += groups[False]
        try:
            _send(database, policy, recipient, groups[True], again, sent)
        except NotHandedOver as error:
            sent.faults.append(str(error))
            if not error.answer.code:
                return sent
            for_admin += groups[True] if error.answer.is_final else []
        del for_admin[_MOST_LINES:]
    try:
        _send(database, policy, _ADMIN, for_admin, again, sent)
    except NotHandedOver as error:
        sent.faults.append(str(error))
    return sent


def _may_be_told(recipient: str, policy: Policy) -> bool:
    site, domain = policy[SiteSettings], organisation(domain_of(recipient))
    is_stranger = site.domains and domain and domain not in site.own_domains(())
    is_trap = not policy.for_recipient(recipient).user_names.isdisjoint(site.traps)
    return policy[QuarantineSettings].digests and not (is_stranger or is_trap or not recipient)


def _lines(database: Database, recipient: str) -> list[Line]:
    """The likeliest to be good mail first."""
    columns = [(held_copies.c if name in held_copies.c else held.c)[name] for name in Line._fields]
    query = select(*columns).join_from(held_copies, held, ITS_COPY)
    query = query.where(held_copies.c.recipient == recipient, _UNTOLD)
    ordered = query.order_by(held_copies.c.score, held.c.time).limit(_MOST_LINES)
    return list(map(Line._make, database.rows(ordered)))


def _send(
    database: Database, policy: Policy, recipient: str, lines: list[Line], again: bool, sent: Sent
) -> None:
    if not lines:
        return
    settings = policy[QuarantineSettings]
    address = _as_written(recipient, lines) if recipient else settings.admin
    if not claim(database, recipient, again):
        sent.postponed.append(address)
        return
    try:
        link = recipient and link_for(database, recipient, policy[WebSettings])
        text = digest_text(recipient, lines, settings, link)
        send_notice(database, policy, address, *text)
    except Exception:
        free_again(database, recipient, 0)
        raise
    midnight = time.mktime((date.today() + timedelta(1)).timetuple())
    with database.transaction():
        free_again(database, recipient, midnight)
        for line in lines:
            same = held_copies.c.id == line.id, held_copies.c.address == line.address
            database.execute(update(held_copies).where(*same).values(told=time.time()))
    sent.listed[address] = sent.listed.get(address, 0) + len(lines)


def _as_written(recipient: str, lines: list[Line]) -> str:
    """Its server may mind the case of a local part, or need its quotes."""
    untagged = (line.address for line in lines if canonical_address(line.address) == recipient)
    return next(untagged, lines[0].address)


def claim(database: Database, recipient: str, again: bool = False) -> bool:
    """Only one of all workers and hosts gets it. If that one dies, it comes free in a while."""
    now = time.time()
    with database.transaction():
        unclaimed = database.insert(digests).values(recipient=recipient, due=0)
        database.execute(unclaimed.on_conflict_do_nothing())
        theirs = update(digests).where(digests.c.recipient == recipient)
        theirs = theirs if again else theirs.where(digests.c.due <= now)
        return database.execute(theirs.values(due=now + passes.LIFETIME)) > 0


def free_again(database: Database, recipient: str, due: float) -> None:
    """Says from when the next claim is granted."""
    database.execute(update(digests).where(digests.c.recipient == recipient).values(due=due))
