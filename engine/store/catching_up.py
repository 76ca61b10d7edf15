"""Brings the feedback in a process's memory up to date with a database."""

from dataclasses import replace

from sqlalchemy import select

from postsift.engine.feedback.feedback import Feedback
from postsift.engine.feedback.index import Index
from postsift.engine.feedback.layer import decoded_layer
from postsift.engine.store import accounts, corrections, list_entries
from postsift.engine.store.database import Database
from postsift.engine.store.schema import changes_since
from postsift.engine.store.tables import layers

# Each change costs time for all the earlier ones, until the large index is built again.
MOST_CHANGES = 3000


def caught_up(feedback: Feedback, database: Database) -> Feedback:
    cursor, since = changes_since(database, feedback.cursor)
    if cursor == feedback.cursor:
        return feedback
    feedback = feedback if since else Feedback()
    room = MOST_CHANGES - len(feedback.changes)
    changed = corrections.changed_since(database, since, room) if since else None
    if changed is None:
        settled = Index(corrections.in_order_of_weight(database))
        feedback = replace(feedback, settled=settled, changes={}, changed=Index())
    elif changed:
        feedback = feedback.with_corrections(changed)
    if rows := database.rows(select(*layers.c["person", "data"]).where(layers.c.change > since)):
        known = {
            **feedback.layers,
            **{row.person: row.data and decoded_layer(row.data) for row in rows},
        }
        feedback = replace(feedback, layers={user: each for user, each in known.items() if each})
    if list_entries.have_changed(database, since):
        feedback = replace(feedback, listed=list_entries.in_force(database))
    if said := accounts.suspensions_since(database, since):
        feedback = replace(feedback, suspensions={**feedback.suspensions, **said})
    feedback.contacts.update(corrections.current_contacts(database, since))
    return replace(feedback, cursor=cursor)
