"""A message's DKIM signatures (RFC 6376)."""

from postsift.engine.mail.addresses import organisation
from postsift.engine.origin.results import Result
from postsift.engine.origin.signed_message import SignedMessage, read_signature

_VERIFIED = 5
_SEEN = 50


class Signatures:
    """Starts the look-ups for all keys at once; `results` then waits for them."""

    def __init__(self, message: SignedMessage, author_domain: str) -> None:
        self._message = message
        fields = []
        if b"dkim-signature" in message.head.by_name:
            fields = [f for f in message.head.fields if f[0].lower() == b"dkim-signature"]
        owner = organisation(author_domain)
        self._signatures = sorted(
            map(read_signature, fields[:_SEEN]), key=lambda s: organisation(s.domain) != owner
        )[:_VERIFIED]
        self.domains = [signature.domain for signature in self._signatures]
        for signature in self._signatures:
            message.ask_for_key(signature)

    def results(self) -> list[Result]:
        results = [Result("dkim", self._message.outcome(s), s.domain) for s in self._signatures]
        return results or [Result("dkim", "none")]
