"""The message inside opaque-signed S/MIME (RFC 8551, 3.5.2). The signature is not checked."""

from collections.abc import Iterator

from asn1crypto.cms import ContentInfo  # type: ignore[import-untyped]

from postsift.engine.mail.attachments.formats import Patience, Read, member
from postsift.engine.mail.attachments.found import File, ending_of


def read(file: File, patience: Patience) -> Iterator[Read]:
    content = bytes(ContentInfo.load(file.data)["content"]["encap_content_info"]["content"])
    # A signed document, such as invoice.pdf.p7m, is no MIME entity.
    if ending_of(name := file.name.rpartition(".")[0]):
        yield from member(File(name, data=content))
    else:
        yield File("", "message/rfc822", content)
