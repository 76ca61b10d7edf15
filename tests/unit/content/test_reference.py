import numpy as np

from postsift.engine.content import reference
from postsift.engine.content.features import BLOCK_STARTS, HEADERS, PAIRS, WORDS


def test_the_shipped_mail_is_small_broad_and_has_no_headers():
    assert reference.REFERENCE.stat().st_size < 4e6
    for mail in (reference.anchors(), reference.never_learnt()):
        assert len(mail) > 700 and {each.kind for each in mail} == set(reference.KINDS)
        for each in mail:
            assert np.isin(BLOCK_STARTS, each.features.buckets).all()
            assert not len(each.features.block(HEADERS))


def test_it_has_too_few_pairs_to_chain_its_words():
    mail = [each.features for each in reference.load_reference()]
    words, pairs = (sum(len(each.block(block)) for each in mail) for block in (WORDS, PAIRS))
    assert pairs < words


def test_saving_loses_nothing(tmp_path):
    mail = reference.load_reference()[:40]
    reference.save_reference(mail, tmp_path / "copy")
    for saved, loaded in zip(mail, reference.load_reference(tmp_path / "copy"), strict=True):
        assert saved[1:] == loaded[1:]
        assert np.array_equal(saved.features.buckets, loaded.features.buckets)
