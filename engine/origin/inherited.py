"""Header fields that arrive with a message and would pass for our own."""

from collections.abc import Mapping, Sequence

from postsift.engine.origin.results import header_identifier

SPAM_HEADERS = (b"x-spam-flag", b"x-spam-status", b"x-spam-level")
RESULTS_HEADER = b"authentication-results"
MOST_INHERITED = 200
# The two ways in which postsift's own hand-over shows its pass.
PASS_HEADER, PASS_PARAMETER = b"x-postsift-pass", b"ENVID=postsift."


def inherited_marks(
    fields: Mapping[bytes, Sequence[bytes]], own_id: str
) -> list[tuple[bytes, int]]:
    """Each one's name, and its number from 1 among the fields of that name."""
    results = enumerate(fields.get(RESULTS_HEADER, ()), 1)
    found = [(RESULTS_HEADER, n) for n, value in results if header_identifier(value) == own_id]
    for name in (*SPAM_HEADERS, PASS_HEADER):
        found += [(name, n) for n in range(1, len(fields.get(name, ())) + 1)]
    return found
