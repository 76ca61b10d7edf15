"""Builds the public good mail that keeps a layer in check: `python -m starter.anchors CORPORA`.

It needs the made-up mail that `python -m starter` leaves in its cache.
"""

import random
from pathlib import Path

import click

from postsift.engine.content import STARTER
from postsift.engine.content.features import features
from postsift.engine.content.model_files import load_model
from postsift.engine.feedback.anchors import PUBLIC_ANCHORS, save_anchors
from postsift.engine.feedback.traits import traits_of
from postsift.engine.mail.mailboxes import read_paths
from postsift.engine.settings.policy import Policy
from postsift.engine.store.examining import examined

_FOLDER = click.Path(exists=True, path_type=Path, file_okay=False)
# Of each file whose name starts so. Bulk mail is what a layer most easily takes for spam.
_TAKEN = {"list": 60, "bounces": 60, "news": 300, "template": 300, "transact": 300, "written": 40}
_OF_EACH_TEMPLATE_FILE = 3


@click.command(help=__doc__)
@click.argument("corpora", type=_FOLDER)
@click.option("--cache", type=_FOLDER, default=".cache/starter", show_default=True)
def main(corpora: Path, cache: Path) -> None:
    policy, model, anchors = Policy(), load_model(STARTER), []
    for folder in (corpora / "modern/train", cache / "mail/train"):
        for file in sorted(folder.glob("*-ham.mbox*")):
            mail = list(read_paths([file]))
            random.Random(file.name).shuffle(mail)
            taken = (most for start, most in _TAKEN.items() if file.name.startswith(start))
            for stored in mail[: next(taken, _OF_EACH_TEMPLATE_FILE)]:
                lesson = examined(stored.raw, policy, model).lesson
                anchors.append(traits_of(lesson, features(lesson.extract)))
    save_anchors(anchors, PUBLIC_ANCHORS)
    click.echo(f"Wrote {PUBLIC_ANCHORS} from {len(anchors)} messages")


if __name__ == "__main__":
    main()
