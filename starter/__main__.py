"""Builds the starter model: `python -m starter CORPORA`. docs/model-card.md describes it."""

import os
import re
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import click

from postsift.cli.progress import progress_bars
from postsift.engine.content import STARTER
from postsift.engine.content.model import Model
from postsift.engine.content.model_files import save_model
from starter import templates, written
from starter.fit import fit
from starter.samples import distinct_samples, passages
from starter.teacher import taught_vectors
from starter.thresholds import HeldOut
from starter.translate import dictionaries

_FOLDER = click.Path(path_type=Path, file_okay=False)


@click.command()
@click.argument("corpora", type=click.Path(exists=True, path_type=Path, file_okay=False))
@click.option("--out", type=_FOLDER, default=STARTER, help="Default: into the package.")
@click.option("--cache", type=_FOLDER, default=".cache/starter", show_default=True)
@click.option("--with-test", is_flag=True, help="Learn from CORPORA's test/ folders too.")
@click.option("--without", metavar="PATTERN", help="Leave out the files whose path matches.")
def main(corpora: Path, out: Path, cache: Path, with_test: bool, without: str | None) -> None:
    """Build the starter model from the public CORPORA and from made-up mail."""
    extra = cache / "mail"
    if not extra.exists():
        templates.main([str(extra)], standalone_mode=False)
    written.main([str(extra)], standalone_mode=False)
    # The honeypot's licence forbids learning from it. It has neither folder.
    files = [*sorted(corpora.glob("*/train/*.xz")), *sorted(extra.glob("train/*"))]
    # The made-up test mail stays out: it would teach that senders under .test are good.
    files += sorted(corpora.glob("*/test/*.xz")) if with_test else []
    files = [file for file in files if not (without and re.search(without, str(file)))]
    with progress_bars() as track:
        samples = list(track(distinct_samples(files), "reading"))
        data = passages(samples, dictionaries(cache, track))
        fitted = fit(samples, data, taught_vectors(data.mail, cache, track), track)
    held_out = HeldOut(samples, fitted)
    model = Model((fitted.fast,), (1.0,), fitted.second, held_out.calibration())
    spam = sum(sample.source.is_spam for sample in samples)
    save_model(model, out, len(samples) - spam, spam)
    click.echo(f"Wrote {out} from {len(samples)} messages: {model.calibration}")
    click.echo(held_out.report())


main()
