import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from postsift.engine.content.extract import Extract
from postsift.engine.content.features import features
from postsift.engine.feedback import anchors
from postsift.engine.feedback.anchors import Rows
from postsift.engine.feedback.layer import Layer, Table, decoded_layer
from postsift.engine.feedback.lesson import Lesson
from postsift.engine.feedback.traits import traits_of
from postsift.engine.feedback.weights import Demand, fit_weights
from tests.rigs.mail import COMMON_WORDS, HAM_WORDS, SPAM_WORDS


def traits(words):
    extract = Extract("", " ".join(words))
    return traits_of(Lesson(extract, "", ()), features(extract))


def texts(words, least=1):
    text = st.lists(st.sampled_from(words), min_size=6, max_size=30).map(traits)
    return st.lists(text, min_size=least, max_size=12)


@settings(max_examples=40)
@given(texts(SPAM_WORDS + COMMON_WORDS), texts(HAM_WORDS + COMMON_WORDS, 0))
def test_good_mail_does_not_rise_whatever_is_called_spam(spam, good):
    rows = Rows.of(spam + good[:1])
    demands = Demand(rows, 15.0, 30.0), [Demand(Rows.of(good), 1.0, 1e6)]
    layer = Layer(fit_weights(*demands, np.unique(rows.buckets)), Table.of_names({"a": 0.5}))
    stored = decoded_layer(layer.encoded())
    assert max(map(stored.rise, good), default=0) < 2
    assert stored.repute_of(["b", "a"]) == [0, 0.5]


def test_the_public_anchors_keep_only_common_traits(tmp_path, monkeypatch):
    mail = [traits([*COMMON_WORDS[: 9 + number % 2], f"secret{number}"]) for number in range(12)]
    monkeypatch.setattr(anchors, "PUBLIC_ANCHORS", tmp_path / "anchors.npz")
    anchors.save_anchors(mail, anchors.PUBLIC_ANCHORS)
    rows, whole = anchors.public_anchors(), Rows.of(mail)
    is_kept = np.isin(whole.buckets, rows.buckets)
    assert (~is_kept).sum() == 2 * len(mail)
    assert (rows.buckets == whole.buckets[is_kept]).all()
    assert (rows.values == whole.values[is_kept]).all()
