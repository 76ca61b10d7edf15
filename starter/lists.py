"""Compile the shipped lists of domains: `python -m starter.lists LISTS`.

LISTS holds the public files that engine/lists/README.md names.
"""

import re
from pathlib import Path

import click

from postsift.engine import lists
from postsift.engine.mail.addresses import organisation
from postsift.engine.mail.hosts import is_reserved

# A country's ending would count against all its honest senders. These few are sold worldwide.
_SOLD_WORLDWIDE = {"cc", "cf", "ga", "gq", "ml", "pw", "su", "tk"}
# Sold for next to nothing, like their sisters on the public list.
_ALSO_ABUSED = set(
    "autos boats buzz christmas hair homes makeup motorcycles pics quest skin yachts".split()
)
# Honest firms often choose these.
_MAINSTREAM = {"app", "bio", "chat", "cloud", "company", "consulting", "dev", "social", "tech"}


def compiled(folder: Path) -> dict[str, set[str]]:
    def read(*names: str) -> set[str]:
        text = " ".join((folder / f"{name}.txt").read_text("utf-8") for name in names)
        entries = (entry.strip(".") for entry in text.lower().split())
        return {e for e in entries if re.fullmatch(r"[a-z0-9.-]+", e) and not is_reserved(e)}

    endings = (read("abused-endings") | _ALSO_ABUSED) - _MAINSTREAM
    endings = {e for e in endings if len(e.rpartition(".")[2]) > 2 or e in _SOLD_WORLDWIDE}
    # Much traffic is no sign of repute under an abused ending.
    busy = {organisation(host) for host in read("popular-hosts")}
    busy = {domain for domain in busy if domain.partition(".")[2] not in endings}
    listed = read("popular-domains", "known-senders", "banks", "click-trackers")
    return {
        "abused-endings": endings,
        "free-mail": read("free-mail"),
        "popular": {organisation(domain) for domain in listed} | busy,
        "rented": read("rented-subdomains"),
        "shared-pages": read("file-hosts", "link-pages"),
        "shorteners": read("shorteners") - read("click-trackers"),
    }


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    for name, entries in compiled(folder).items():
        path = Path(lists.__file__).with_name(f"{name}.txt")
        path.write_text("".join(f"{entry}\n" for entry in sorted(entries)), "utf-8")
        click.echo(f"{len(entries):6} {path}")


if __name__ == "__main__":
    main()
