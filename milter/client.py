"""Speaks the milter protocol, version 6, as Postfix does."""

import socket
from dataclasses import dataclass, field

from postsift.engine.mail.headers import Field, find_header_block, split_fields

# A message under this id, and from no client, is kept out of the history.
TRIAL_QUEUE_ID = "DOCTOR"
_VERSION = 6
# Add and change headers, and quarantine: the changes that this client can carry out.
_ACTIONS = 0x01 | 0x10 | 0x20
_DROP_RECIPIENTS = 0x08
_PROTOCOL = 0x1FF7FF
_LEADING_SPACE = 0x100000
# For each event, the flags by which a filter asks not to get it, and not to answer it.
_EVENTS = {
    b"C": (0x001, 0x01000),
    b"H": (0x002, 0x02000),
    b"M": (0x004, 0x04000),
    b"R": (0x008, 0x08000),
    b"T": (0x200, 0x10000),
    b"L": (0x020, 0x00080),
    b"N": (0x040, 0x40000),
    b"B": (0x010, 0x80000),
}
_REFUSALS = {b"r": "550 5.7.1 Command rejected", b"t": "451 4.7.1 Service unavailable"}
_BODY_CHUNK = 65535
_LONGEST_HEADER = 60000


def packet(command: bytes, data: bytes = b"") -> bytes:
    return (len(data) + 1).to_bytes(4) + command + data


def _strings(*values: str | bytes) -> bytes:
    encoded = (v if isinstance(v, bytes) else v.encode(errors="surrogateescape") for v in values)
    return b"".join(value.partition(b"\0")[0] + b"\0" for value in encoded)


@dataclass
class Outcome:
    """The SMTP reply if the filter refused the message, and otherwise the message as changed."""

    refusal: str | None = None
    quarantine: str | None = None
    fields: list[Field] = field(default_factory=list)
    body: bytes = b""
    # The recipients whom the filter has taken over, and whether it has taken the whole message.
    dropped: list[str] = field(default_factory=list)
    is_discarded: bool = False

    def header(self, name: str) -> list[str]:
        wanted = name.lower().encode()
        values = (value for found, value in self.fields if found.lower() == wanted)
        return [" ".join(value.decode(errors="replace").split()) for value in values]

    def message(self) -> bytes:
        head = b"".join(b"%b:%b\n" % each for each in self.fields)
        return head.replace(b"\n", b"\r\n") + b"\r\n" + self.body


class MilterClient:
    """Each step returns the SMTP reply if the filter refuses, and else None."""

    def __init__(self, connection: socket.socket, lets_go: bool = False) -> None:
        """Only with `lets_go` does postsift keep mail, and send it to `[quarantine] smtp`."""
        actions = _ACTIONS | _DROP_RECIPIENTS * lets_go
        self._socket = connection
        self._replies = connection.makefile("rb")
        # Events that need no answer travel with the next one that does.
        self._unsent = bytearray()
        self._send(b"O", b"".join(n.to_bytes(4) for n in (_VERSION, actions, _PROTOCOL)))
        self._protocol = int.from_bytes(self._receive()[1][8:12])

    def __enter__(self) -> "MilterClient":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def connect(self, ip: str, name: str = "", port: int = 25000) -> str | None:
        family = b"6" if ":" in ip else b"4"
        peer = family + port.to_bytes(2) + _strings(ip) if ip else b"U"
        return self._event(b"C", _strings(name or f"[{ip}]") + peer)

    def helo(self, name: str) -> str | None:
        return self._event(b"H", _strings(name))

    def mail(self, sender: str, *parameters: str, login: str = "") -> str | None:
        self._send(b"D", b"M" + _strings("{auth_authen}", login))
        return self._event(b"M", _strings(f"<{sender}>", *parameters))

    def rcpt(self, recipient: str) -> str | None:
        return self._event(b"R", _strings(f"<{recipient}>"))

    def send_message(self, raw: bytes, queue_id: str = "") -> Outcome:
        end, body_start = find_header_block(raw, 0)
        fields = split_fields(raw[:end].replace(b"\r\n", b"\n"), most=len(raw))
        body = raw[body_start:].replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        outcome = Outcome(None, None, fields, body)
        exact = self._protocol & _LEADING_SPACE
        events = [(b"T", b"")]
        for name, value in fields:
            sent = value if exact else value.removeprefix(b" ")
            events.append((b"L", _strings(name, sent[:_LONGEST_HEADER])))
        events.append((b"N", b""))
        events += [(b"B", body[at : at + _BODY_CHUNK]) for at in range(0, len(body), _BODY_CHUNK)]
        for event in events:
            if refusal := self._event(*event):
                return Outcome(refusal)
        self._send(b"D", b"E" + _strings("i", queue_id))
        self._send(b"E")
        outcome.refusal = self._answer(outcome)
        return outcome

    def abort(self) -> None:
        self._send(b"A")

    def flush(self) -> None:
        self._socket.sendall(self._unsent)
        self._unsent.clear()

    def close(self) -> None:
        try:
            self._send(b"Q")
            self.flush()
        except OSError:
            pass  # the filter has gone already
        self._replies.close()
        self._socket.close()

    def _event(self, command: bytes, data: bytes) -> str | None:
        unwanted, unanswered = _EVENTS[command]
        if self._protocol & unwanted:
            return None
        self._send(command, data)
        return None if self._protocol & unanswered else self._answer(Outcome())

    def _answer(self, outcome: Outcome) -> str | None:
        while True:
            command, data = self._receive()
            if command in (b"h", b"i", b"m"):
                self._change_header(outcome.fields, command, data)
            elif command == b"q":
                outcome.quarantine = data.rstrip(b"\0").decode()
            elif command == b"-":
                outcome.dropped.append(data.rstrip(b"\0").decode())
            elif command == b"y":
                return data.rstrip(b"\0").decode().replace("%%", "%")
            elif command in b"acdrst":
                outcome.is_discarded = command == b"d"
                return _REFUSALS.get(command)

    def _change_header(self, fields: list[Field], command: bytes, data: bytes) -> None:
        index, data = (0, data) if command == b"h" else (int.from_bytes(data[:4]), data[4:])
        name, value, _ = data.split(b"\0")
        changed = name, value if self._protocol & _LEADING_SPACE else b" " + value
        if command != b"m":
            fields.insert(index if command == b"i" else len(fields), changed)
            return
        copies = [at for at, (found, _) in enumerate(fields) if found.lower() == name.lower()]
        at = copies[index - 1] if 0 < index <= len(copies) else len(fields)
        fields[at : at + 1] = [changed] if value else []

    def _send(self, command: bytes, data: bytes = b"") -> None:
        self._unsent += packet(command, data)

    def _receive(self) -> tuple[bytes, bytes]:
        self.flush()
        data = self._replies.read(int.from_bytes(self._replies.read(4)))
        if not data:
            raise ConnectionResetError("the filter closed the connection")
        return data[:1], data[1:]
