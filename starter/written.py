"""Turn the model-written mail in written/ into mboxes. For training only, never for a figure.

    python -m starter.written OUT_DIR

written/spam/ holds spam, and the rest is good mail. Both get the same layouts and addresses, so
that only their words tell them apart. A file holds one language. After its opening note, each
message starts with a line

    @ Sender's name | address | Subject

and goes on in the mark-up of starter.compose. `.example` is added to the address.
"""

import random
import re
from collections.abc import Iterator
from email.headerregistry import Address
from pathlib import Path

import click

from starter.compose import Letter, compose, write_mbox

TEXTS = Path(__file__).with_name("written")
LAID_OUT = re.compile(r"^[#>~] ", re.MULTILINE)


def letters(path: Path) -> Iterator[Letter]:
    for entry in path.read_text(encoding="utf-8").split("\n@ ")[1:]:
        heading, _, body = entry.strip().partition("\n")
        name, address, subject = heading.split(" | ", maxsplit=2)
        yield Letter(Address(name, addr_spec=f"{address}.example"), subject, body)


@click.command(help=__doc__)
@click.argument("out_dir", type=click.Path(file_okay=False, path_type=Path))
def main(out_dir: Path) -> None:
    for path in sorted(TEXTS.rglob("*.txt")):
        name = "-".join(path.relative_to(TEXTS).with_suffix("").parts)
        label = "spam" if path.parent.name == "spam" else "ham"
        rng = random.Random(name)
        messages = (
            compose(letter, rng, html_share=0.85 if LAID_OUT.search(letter.body) else 0.3)
            for letter in letters(path)
        )
        write_mbox(out_dir / "train" / f"written-{name}-{label}.mbox", messages)


if __name__ == "__main__":
    main()
