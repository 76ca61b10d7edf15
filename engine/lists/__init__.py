"""Public lists of domains that ship with postsift. README.md here gives their sources."""

from functools import cache
from pathlib import Path


@cache
def domains(name: str) -> frozenset[str]:
    """The entries of NAME.txt, which is read at its first use."""
    return frozenset(Path(__file__).with_name(f"{name}.txt").read_text("utf-8").split())


def load_all() -> None:
    for path in Path(__file__).parent.glob("*.txt"):
        domains(path.stem)
