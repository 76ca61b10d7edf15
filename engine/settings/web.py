"""The `[web]` section: where people reach the console."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from postsift.engine.settings import values
from postsift.engine.settings.fields import section, setting

_URL = r"(https?://([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:\d{1,5})?(/[A-Za-z0-9_.~-]+)*/?)?"


@section("web")
@dataclass(frozen=True)
class WebSettings:
    """The [console](web.md). Restart it after a change to `url` or `proxy`."""

    url: str = setting(
        "",
        values.text("an address that starts with https:// or http://", _URL),
        "Where a browser reaches it, with any port and path. With it, digests carry a link.",
    )
    proxy: str = setting(
        "127.0.0.1",
        values.text("an IP address", r"[0-9A-Fa-f.:]+"),
        "The reverse proxy, whose `X-Forwarded-For` is believed once `url` is set.",
    )
    link_days: float = setting(7.0, values.number(0, 90), "How long the link in a digest works.")

    @property
    def path(self) -> str:
        return urlsplit(self.url).path.rstrip("/")
