"""The short form of `python -m bench.hostile --through-postfix`."""

from tests.rigs import costly


def test_costly_mail_leaves_every_other_message_scanned(folder):
    waits, costly_sent = costly.beside_costly_mail(folder, costly.cases(), others=40, workers=1)
    assert len(waits) == 40 and costly_sent >= len(costly.cases())
