"""The checks, one a file. Within a phase they run in the order of CHECKS.

A file opens with its reasoning, and declares a `CHECK`, its reason codes, any settings of its own,
and a step for each phase that it takes part in. docs/architecture.md has an example.
"""

from postsift.engine.checks import (
    allowed,
    attachments,
    authentication,
    blocklists,
    clamav,
    contacts,
    content,
    corrections,
    disguise,
    evidence,
    exemptions,
    forgery,
    greylist,
    gtube,
    impersonation,
    inbound,
    limits,
    links,
    lists,
    look_alikes,
    outbound,
    rules,
    sender,
    traps,
)

CHECKS = (
    # First, so that clamd works beside all the others, and on exempt mail too.
    clamav.CHECK,
    exemptions.CHECK,
    limits.CHECK,
    gtube.CHECK,
    # Before authentication, so that its look-ups are under way while that waits for its own.
    blocklists.CHECK,
    authentication.CHECK,
    lists.CHECK,
    contacts.CHECK,
    attachments.CHECK,
    sender.CHECK,
    links.CHECK,
    forgery.CHECK,
    impersonation.CHECK,
    look_alikes.CHECK,
    disguise.CHECK,
    # After the checks whose weak signs it weighs.
    content.CHECK,
    rules.CHECK,
    # Last of its phase, so that running out of time in it costs allowed mail nothing.
    allowed.CHECK,
    evidence.CHECK,
    corrections.CHECK,
    traps.CHECK,
    greylist.CHECK,
    # These two count what the others have let through.
    outbound.CHECK,
    inbound.CHECK,
)
