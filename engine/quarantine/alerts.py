"""The mail that tells the admin of an alert. It holds nothing from the mail that caused it."""

import shlex
import time

from postsift.engine.checks.outbound import OutboundSettings
from postsift.engine.errors import StoreError
from postsift.engine.quarantine.handover import send_notice
from postsift.engine.settings.policy import Policy
from postsift.engine.settings.sections import QuarantineSettings
from postsift.engine.store.accounts import Alert
from postsift.engine.store.databases import Databases

_PATIENCE = 5.0
_TEXT = """\
The password of this login may have been stolen:

  Login:   {login}
  Why:     {alert.text}
  Client:  {alert.client}
  Time:    {when}
  Host:    {alert.host}

{effect}

To see its mail, and to stop it:

  postsift history --login={quoted}
  postsift accounts suspend {argument}

Then change its password, and clear its mail from the MTA's queue.
If all is well, or once it is, this ends the alert:

  postsift accounts resume {argument}

Until then, this incident raises no further alert for a day.
"""


def mail_alert(databases: Databases, policy: Policy, alert: Alert) -> None:
    # The login is whatever the client said it was.
    login = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in alert.login)
    text = _TEXT.format(
        alert=alert,
        login=login,
        quoted=shlex.quote(login),
        argument="-- " * login.startswith("-") + shlex.quote(login),
        when=time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(alert.time)),
        effect=_effect(policy),
    )
    admin = policy[OutboundSettings].alert_to or policy[QuarantineSettings].admin
    # An encoded word in a login must not be decoded into a header.
    subject = f"Outbound alert for {login[:100].replace('=?', '= ?')}"
    try:
        database = databases.site(_PATIENCE)
    except StoreError:
        # Its pass will not count then, and it is judged like other mail.
        database = databases.local(_PATIENCE)
    with database:
        send_notice(database, policy, admin, subject, text)


def _effect(policy: Policy) -> str:
    settings = policy[OutboundSettings]
    deferred = ["its mail that looks like spam"] if settings.on_spam == "tempfail" else []
    if (limit := settings.recipients_per_hour) < float("inf"):
        deferred.append(f"its recipients past {limit} an hour")
    if policy.actions.observe or not deferred:
        return "Its mail is still going out."
    return f"postsift defers {', and '.join(deferred)}."
