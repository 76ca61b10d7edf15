"""One contract for every method."""

import random

import numpy as np
import pytest

from postsift.engine.content.extract import Extract
from postsift.engine.training.examples import Example
from postsift.engine.training.methods import METHODS, counts, make_method, manifolds
from postsift.engine.training.methods.preprocessing import paper_words
from tests.rigs.mail import random_text

ODD = [Extract("", ""), Extract("", "never seen 你好 \0"), Extract("a" * 300, "1 " * 2000)]


def examples(count, seed):
    chance = random.Random(seed)
    return [Example(Extract("Hi", random_text(chance, n % 2)), bool(n % 2)) for n in range(count)]


def fitted(name, mail):
    method = make_method(name)
    method.fit(mail)
    return method


TRAINING, TEST = examples(200, 0), examples(100, 1)
UNSEEN = [example.extract for example in TEST]


@pytest.fixture(scope="module", params=list(METHODS))
def name(request):
    return request.param


@pytest.fixture(scope="module")
def method(name):
    return fitted(name, TRAINING)


def test_it_learns(method):
    says_spam = method.score(UNSEEN) > method.even_score
    assert np.mean(says_spam == [example.is_spam for example in TEST]) >= 0.85


def test_other_test_mail_has_no_say_in_a_score(method):
    together = method.score([*ODD, *UNSEEN])[len(ODD) :]
    assert [method.score([each])[0] for each in UNSEEN[:9]] == pytest.approx(together[:9], abs=1e-4)


def test_any_message_gets_a_finite_score(method):
    scores = method.score(ODD)
    assert scores.shape == (len(ODD),) and np.isfinite(scores).all()


def test_fitting_again_gives_the_same_scores(name, method):
    assert fitted(name, TRAINING).score(UNSEEN) == pytest.approx(method.score(UNSEEN), abs=1e-6)


def test_it_learns_nothing_from_labels_that_mean_nothing(name):
    chance = random.Random(2)
    method = fitted(name, [Example(each.extract, chance.random() < 0.5) for each in TRAINING])
    says_spam = method.score(UNSEEN) > method.even_score
    assert np.mean(says_spam == [example.is_spam for example in TEST]) < 0.85


@pytest.mark.parametrize(
    "mail", [TRAINING[:4], [Example(Extract("", "!?"[n % 2]), n % 2 == 1) for n in range(4)]]
)
def test_the_smallest_sets_fit(name, mail):
    assert np.isfinite(fitted(name, mail).score(UNSEEN[:3])).all()


def test_a_method_that_samples_says_so(monkeypatch):
    assert fitted("isomap-svm", TRAINING).notes == []
    monkeypatch.setattr(manifolds, "_GRAPH_SAMPLE", 100)
    monkeypatch.setattr(counts, "_KERNEL_SAMPLE", 150)
    graph, svm = fitted("isomap-svm", TRAINING).notes
    assert "sample of 100" in graph and "sample of 150" in svm


def test_sentence_order_matters_only_with_structure():
    texts = (
        "Cheap pills. Review the patch. Lunch today.",
        "Cheap pills. Lunch today. Review the patch.",
    )
    for name, differs in (("lep-svm", False), ("lep-svm-struct", True)):
        one, other = map(fitted(name, TRAINING).document, (Extract("", text) for text in texts))
        assert np.allclose(one, other) != differs


def test_the_papers_preprocessing():
    extract = Extract("WINNER!", "You won't, we’ve 12345 ok prizes: http://a.test/claim it's Pat's")
    assert paper_words(extract) == ["winner", "12345", "prizes", "pat"]
