"""The features of a message as a client that shows another text would have it."""

from collections.abc import Iterator

from msgspec.structs import replace

from postsift.engine.content.extract import Extract, bounded_text
from postsift.engine.content.features import Features, features
from postsift.engine.mail.message import Message


def other_features(message: Message, extracted: Extract) -> Iterator[Features]:
    """Nothing for ordinary mail. The spammiest view is the one that counts."""
    return (features(replace(extracted, text=bounded_text(view))) for view in message.other_views)
