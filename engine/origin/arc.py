"""A message's ARC chain, validated as in RFC 8617, 5.2."""

import re

from postsift.engine.origin.results import Result
from postsift.engine.origin.signed_message import SIGNED_BYTES, Field, SignedMessage, read_signature

# The fields of one set, in the order in which a seal covers them.
_SET = (b"arc-authentication-results", b"arc-message-signature", b"arc-seal")
_MOST_SETS = 50
_INSTANCE = re.compile(rb"(?:\A|;)\s*+i\s*+=\s*+([0-9]{1,2})\s*+(?:;|\Z)")


class Chain:
    """Starts the look-ups for all keys at once; `result` then waits for them."""

    def __init__(self, message: SignedMessage) -> None:
        self._message = message
        self._is_present = any(name in message.head.by_name for name in _SET)
        self._fields = _in_sealing_order(message.head.fields) if self._is_present else []
        self._seals = [read_signature(field) for field in self._fields[2::3]]
        states = [seal.tags.get(b"cv") for seal in self._seals]
        self._is_well_formed = states == [b"none"] + [b"pass"] * (len(states) - 1)
        if self._is_well_formed:
            # Earlier message signatures are expected to break, and do not count.
            self._newest = read_signature(self._fields[-2])
            for signature in (self._newest, *self._seals):
                message.ask_for_key(signature)

    def result(self) -> Result:
        """The domain is that of the last sealer."""
        if not self._is_well_formed:
            return Result("arc", "fail" if self._is_present else "none")
        outcomes = {self._message.outcome(self._newest)}
        for number in range(len(self._seals), 0, -1):
            if outcomes <= {"pass", "temperror"}:
                sealed = self._fields[: 3 * number - 1]
                outcomes.add(self._message.outcome(self._seals[number - 1], sealed))
        if not outcomes <= {"pass", "temperror"}:
            return Result("arc", "fail")
        outcome = "temperror" if "temperror" in outcomes else "pass"
        return Result("arc", outcome, self._seals[-1].domain)


def _in_sealing_order(head_fields: list[Field]) -> list[Field]:
    """Empty unless the sets are numbered from 1 with no gap, and each has one of every field."""
    fields = [field for field in head_fields if field[0].lower() in _SET]
    if len(fields) > 3 * _MOST_SETS or sum(len(value) for _, value in fields) > SIGNED_BYTES:
        return []
    by_place = {}
    for name, value in fields:
        if instance := _INSTANCE.search(value):
            by_place[3 * (int(instance[1]) - 1) + _SET.index(name.lower())] = name, value
    if len(fields) % 3 or sorted(by_place) != list(range(len(fields))):
        return []
    return [by_place[place] for place in range(len(fields))]
