"""What the LEP block and the LSTM each add, by leaving each out."""

import click
import numpy as np

from bench.accuracy import LABELS, NAMES
from bench.common import CORPORA, files, print_table
from postsift.engine.content.features import features
from postsift.engine.evaluation.metrics import roc_error
from postsift.engine.training.cascade import train_cascade
from postsift.engine.training.data import TrainingSet
from postsift.engine.training.examples import Inputs, checked


def row(corpus):
    training, test = (
        list(Inputs(*(files(corpus / part, label) for label in LABELS)).read())
        for part in ("train", "test")
    )
    data = TrainingSet.by_time(checked(training))
    mail = [features(example.extract) for example in test]
    is_spam = np.array([example.is_spam for example in test])
    whole, without_lep = (train_cascade(data, with_lep=each).model for each in (True, False))
    points = np.array([whole.score(each).points for each in mail])
    others = [
        [without_lep.score(each).points for each in mail],
        [whole.fast_margin(each) for each in mail],
    ]
    errors = [f"{roc_error(np.array(scores), is_spam).value:.4f}" for scores in (points, *others)]
    return [corpus.name, *errors, f"{np.mean((points > whole.even_points) == is_spam):.2%}"]


@click.command()
@CORPORA
def main(corpora):
    header = ["Corpus", "Cascade", "Without LEP", "Without the LSTM", "Accuracy of the cascade"]
    print_table(header, (row(corpora / name) for name in NAMES))


if __name__ == "__main__":
    main()
