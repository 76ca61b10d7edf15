"""The sections of the policy that belong to no single check."""

from dataclasses import dataclass
from typing import Literal

from postsift.engine.settings import values
from postsift.engine.settings.fields import OFF, section, setting


@dataclass(frozen=True)
class Thresholds:
    tag: float = setting(5.0, values.THRESHOLD, "Mail with this many points gets `X-Spam-Flag`.")
    quarantine: float = setting(
        OFF, values.THRESHOLD, "Mail with this many is [held](quarantine.md)."
    )
    reject: float = setting(OFF, values.THRESHOLD, "Mail with this many gets `550 5.7.1`.")


@section("actions")
@dataclass(frozen=True)
class Actions(Thresholds):
    """What happens to mail. About one good message in 1,000 reaches 5 points; 15 means certain."""

    subject_prefix: str = setting(
        "",
        values.text("up to 40 printable ASCII characters", r"[ -~]{0,40}"),
        "Put before the subject of spam. It breaks DKIM signatures, so postsift must then run "
        "after any verifier and before any signer.",
    )
    on_error: Literal["accept", "tempfail"] = setting(
        "accept", values.choice("accept", "tempfail"), "When a scan fails or passes its deadline."
    )
    on_limit: Literal["reject", "tag"] = setting(
        "reject",
        values.choice("reject", "tag"),
        "For mail past a [limit](reading.md#limits) of nesting, parts or header fields.",
    )
    deadline: float = setting(10.0, values.number(0.01, 240), "Seconds that one scan may take.")
    observe: bool = setting(
        False,
        values.FLAG,
        "Only log verdicts. No mail is changed, held or refused, whatever else the policy says.",
    )


@dataclass(frozen=True)
class ListSettings:
    allow: tuple[str, ...] = setting(
        (),
        values.ENTRIES,
        "Accepted without a content scan. A sender entry counts only when the address that "
        "matched is authenticated.",
    )
    allow_unverified: tuple[str, ...] = setting(
        (), values.ENTRIES, "Like `allow`, but taken at its word: anyone can forge these senders."
    )
    block: tuple[str, ...] = setting((), values.ENTRIES, "Refused during the SMTP exchange.")
    allow_files: tuple[str, ...] = setting(
        (), values.FILES, "More `allow` entries, one a line. Names are relative to the policy."
    )
    block_files: tuple[str, ...] = setting((), values.FILES, "More `block` entries.")


@section("origin")
@dataclass(frozen=True)
class Origin(ListSettings):
    """Whom to trust and whom to refuse. [Origin](origin.md) has the order of precedence."""

    skip_networks: tuple[str, ...] = setting(
        (), values.NETWORKS, "Mail from these clients is neither scanned for spam nor changed."
    )
    trusted_relays: tuple[str, ...] = setting(
        (),
        values.NETWORKS,
        "Backup MX hosts and forwarders. The real client is read from their Received header, and "
        "their mail is tagged rather than rejected.",
    )
    scan_authenticated: bool = setting(
        False, values.FLAG, "Judge and mark mail from users who passed SMTP AUTH like any other."
    )
    recipient_delimiter: str = setting(
        "+",
        values.text("punctuation characters", r"[^\sA-Za-z0-9@]{0,8}"),
        "What starts the tag in `pat+shop@example.org`, as in Postfix.",
    )


@section("history")
@dataclass(frozen=True)
class History:
    """What is kept of each verdict. Corrections do not expire with it."""

    days: float = setting(7.0, values.number(0, 3650), "How long it is kept. Zero keeps none.")
    megabytes: float = setting(
        1000.0,
        values.number(1, 1e9),
        "Past this size the oldest texts go, and then the oldest verdicts.",
    )
    text: bool = setting(
        True,
        values.FLAG,
        "False keeps no subject or text, and removes those already kept. `learn --id` needs them.",
    )
    host: str = setting(
        "", values.HOST_NAME, "This host's name in the history. Empty means its own."
    )

    @property
    def keeps_text(self) -> bool:
        return self.text and self.days > 0


@section("quarantine")
@dataclass(frozen=True)
class QuarantineSettings:
    """[Held mail](quarantine.md), and the mail that postsift itself hands to the MTA."""

    smtp: str = setting(
        "127.0.0.1:25",
        values.SMTP_SERVER,
        "Where released mail, split copies and digests are handed over.",
    )
    admin: str = setting(
        "postmaster", values.MAILBOX, "Is told of held mail whose recipient cannot be."
    )
    sender: str = setting(
        "",
        values.text("an address", rf"|{values.MAILBOX_PART}@{values.MAILBOX_PART}"),
        "The From of postsift's own mail. Empty means postmaster at the recipient's domain.",
    )
    digests: bool = setting(
        True, values.FLAG, "False sends none to recipients, and lists all held mail to `admin`."
    )
    digest_hour: int = setting(7, values.whole_number(0, 23), "When digests go, in local time.")
    days: float = setting(
        30.0, values.number(0, 3650), "How long mail stays after a digest has listed it."
    )
    most_days: float = setting(
        OFF, values.or_false(values.number(0, 3650)), "Mail this old goes even if nobody was told."
    )
    megabytes: float = setting(
        2000.0,
        values.number(0, 1e9),
        "Past this size the MTA holds mail, and no message is split. Zero leaves it so always.",
    )


@dataclass(frozen=True)
class RecipientSettings(ListSettings, Thresholds):
    """Overrides for one address or domain, as in `[recipients."pat@example.org"]`. A threshold
    that is left out comes from the recipient's domain, and then from `[actions]`."""
