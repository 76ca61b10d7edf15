"""Writes the package's units, man page and shell completions below the root that is given."""

import gzip
import inspect
import sys
from collections.abc import Iterator
from datetime import date
from pathlib import Path

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from postsift import __version__
from postsift.cli import postsift
from postsift.units import PACKAGED_UNITS, packaged_units

_COMPLETIONS = {
    "bash-completion/completions/postsift": BashComplete,
    "zsh/vendor-completions/_postsift": ZshComplete,
    "fish/vendor_completions.d/postsift.fish": FishComplete,
}
_FILES = {
    "/etc/postsift/policy.toml": "The policy. Edits take effect at once.",
    "/etc/postsift/environment": "POSTSIFT_ variables for the service and every command.",
    "/var/lib/postsift": "The database, held mail, models and training sets.",
    "/usr/share/postsift": "Sample policies, Dovecot's files and Prometheus alert rules.",
    "/usr/share/doc/postsift/README.md": "The manual's contents.",
}


def man_page() -> str:
    root = click.Context(postsift, info_name="postsift")
    lines = [
        f'.TH POSTSIFT 8 {date.today()} "postsift {__version__}"',
        ".nh\n.ad l\n.SH NAME\npostsift \\- a spam filter for Postfix and Sendmail",
        f".SH SYNOPSIS\n.B postsift\n{_roff(' '.join(postsift.collect_usage_pieces(root)))}",
        ".SH OPTIONS\nThese may stand before or after the name of a command that uses them.",
        *_options(root, known=()),
        ".SH COMMANDS",
        *_commands(root, known=[option.get_help_record(root) for option in postsift.params]),
        ".SH FILES",
        *(_item(*entry) for entry in _FILES.items()),
        ".SH SEE ALSO\n.BR postconf (5),\n.BR sendmail (8),\n.BR systemctl (1)\n",
    ]
    return "\n".join(lines)


def _commands(parent: click.Context, known) -> Iterator[str]:
    for name, command in sorted(getattr(parent.command, "commands", {}).items()):
        if command.hidden:
            continue
        context = click.Context(command, parent, name)
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
        yield f'.SS "{_roff(usage)}"'
        for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
            # As in click, a backspace keeps a paragraph's lines as they are.
            text = _roff(paragraph.removeprefix("\b\n"))
            yield f".PP\n.nf\n{text}\n.fi" if paragraph.startswith("\b") else f".PP\n{text}"
        yield from _options(context, known)
        yield from _commands(context, known)


def _options(context: click.Context, known) -> Iterator[str]:
    options = (each for each in context.command.params if isinstance(each, click.Option))
    records = (option.get_help_record(context) for option in options)
    return (_item(*record) for record in records if record and record not in known)


def _item(term: str, text: str) -> str:
    return f".TP\n\\fB{_roff(term)}\\fR\n{_roff(text)}"


def _roff(text: str) -> str:
    for plain, escaped in (("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ('"', r"\(dq")):
        text = text.replace(plain, escaped)
    return "\n".join(rf"\&{line}" for line in text.replace("`", r"\(ga").split("\n"))


def main(root: Path) -> None:
    files = {PACKAGED_UNITS / name: text.encode() for name, text in packaged_units().items()}
    files[Path("usr/share/man/man8/postsift.8.gz")] = gzip.compress(man_page().encode(), mtime=0)
    for name, shell in _COMPLETIONS.items():
        source = shell(postsift, {}, "postsift", "_POSTSIFT_COMPLETE").source()
        # Where postsift has nothing to offer, bash offers the names of files.
        source = source.replace("complete -o nosort", "complete -o default -o nosort")
        files[Path("usr/share", name)] = source.encode()
    for path, data in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(data)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
