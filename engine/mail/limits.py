"""What one message may cost. docs/reading.md states the same figures."""

from postsift.engine.errors import PostsiftError

# Past these a message is refused.
MAX_NESTING = 100
MAX_PARTS = 10_000
MAX_FIELDS = 10_000
MAX_HEADER_BYTES = 2_000_000
MAX_DASHED_LINES = 500_000
MAX_STORED_BYTES = 200_000_000

# Past these HTML is read without regard to its styles.
HTML_TAGS = 8_000
CSS_CHARS = 500_000
ESCAPED_CSS_CHARS = 100_000
CSS_SECONDS = 0.15

# Past these only text is cut short.
TEXT_BYTES = 2_000_000
TEXT_CHARS = 200_000
HEADER_BYTES = 8_192
LINKS = 2_000
LINKS_EXAMINED = 10_000
OTHER_VIEWS = 8


class LimitError(PostsiftError):
    """A message is past a limit. The text is ASCII and fit for an SMTP reply."""
