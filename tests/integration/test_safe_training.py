"""Training that cannot make a site worse off, and the sets that it keeps."""

import json
import random
import shutil

import numpy as np
import pytest

from postsift.engine.content.extract import Extract
from postsift.engine.content.features import features
from postsift.engine.content.model_files import load_model, save_model
from postsift.engine.content.reference import anchors
from postsift.engine.errors import PostsiftError
from postsift.engine.state import StateFolder
from postsift.engine.store.databases import Databases
from postsift.engine.store.models import Models
from postsift.engine.store.training_sets import Status, TrainingSets
from postsift.engine.training import comparison
from postsift.engine.training.cascade import train_cascade
from postsift.engine.training.data import TrainingSet
from postsift.engine.training.examples import Example, kept_examples, packed
from postsift.engine.training.on_starter import train_on_starter
from tests.rigs.common import postsift
from tests.rigs.mail import HAM_TEXT, SPAM_TEXT, mail, random_text

NOTICE_WORDS = (
    "your account order payment invoice please confirm click here to view the details of this "
    "message we have sent you thank for customer service password email update sign in now"
).split()
PITCH_WORDS = (
    "dear friend we are a leading factory of led lights and moulds with best price high quality "
    "free sample catalogue reply if interested oem supplier export cheap wholesale"
).split()
RECEIPT = (
    "Thank you for your order. We have received your payment, and you can view the invoice and "
    "the details of your order in your account. Our customer service is here to help."
)
FIRST, SECOND, THIRD = (f"2026010{day}-000000" for day in (1, 2, 3))


def drawn(words, count, seed=0):
    chance = random.Random(seed)
    return [" ".join(chance.choices(words, k=30)) for _ in range(count)]


def examples(texts, is_spam):
    return [Example(Extract("", text), is_spam) for text in texts]


@pytest.fixture(scope="module")
def narrow():
    """Shop talk, beside spam in the words of a notice."""
    chance = random.Random(0)
    ham = examples((random_text(chance, False) for _ in range(60)), False)
    return [*ham, *examples(drawn(NOTICE_WORDS + PITCH_WORDS, 60), True)]


@pytest.fixture(scope="module")
def alone(narrow):
    return train_cascade(TrainingSet.by_time(narrow), with_lstm=False).model


@pytest.fixture(scope="module")
def guarded(narrow, starter):
    return train_on_starter(TrainingSet.by_time(narrow), np.zeros(len(narrow)), starter, anchors())[
        0
    ]


def test_one_kind_of_ham_does_not_condemn_the_others(alone, guarded, starter):
    receipt = examples([RECEIPT], False)
    assert comparison.flags(alone, receipt).all() and not comparison.flags(guarded, receipt).any()
    assert "public good mail" in comparison.objection([comparison.on_reference(alone, starter)])
    assert not comparison.objection([comparison.on_reference(guarded, starter)])


def test_the_starter_still_catches_what_the_site_never_saw(guarded, starter):
    letter = features(Extract("Your fund", SPAM_TEXT))
    assert guarded.score(letter).points >= starter.score(letter).points >= 5


def test_a_guarded_model_is_saved_whole(guarded, narrow, tmp_path):
    save_model(guarded, tmp_path, 1, 1)
    loaded, read = load_model(tmp_path), [features(each.extract) for each in narrow]
    for signs in (0.0, 2.5, 6.0):
        assert [loaded.score(f, signs) for f in read] == [guarded.score(f, signs) for f in read]


def test_each_kind_of_mail_can_refuse_a_model(alone, stand_in, narrow):
    missed = comparison.on_held_out(comparison.flags(stand_in, narrow), alone, narrow)
    assert comparison.objection([missed]) == "it is worse on held-out mail"
    assert "earlier" in comparison.objection([comparison.on_earlier(stand_in, alone, narrow)])
    assert not comparison.objection([comparison.on_earlier(alone, stand_in, narrow)])
    accepted = examples(drawn(NOTICE_WORDS, 50), False)
    assert "accepted" in comparison.objection([comparison.on_accepted(alone, stand_in, accepted)])


def test_a_model_that_flags_everything_does_not_keep_its_place_by_that(alone, guarded, narrow):
    missed = comparison.on_held_out(np.zeros(len(narrow), bool), alone, narrow)
    assert comparison.objection([missed])
    assert not comparison.objection([missed, comparison.on_reference(guarded, alone)])


def folder_of(path, texts):
    path.mkdir()
    for number, text in enumerate(texts):
        (path / f"{number}.eml").write_bytes(mail(text))
    return path


def flagged(site, path):
    lines = postsift("check", "--json", site, path).splitlines()
    return sum(json.loads(line)["action"] == "tag" for line in lines)


def test_a_junk_folder_is_enough_and_a_rollback_sets_it_aside(tmp_path):
    site, words = f"--state={tmp_path}", [*PITCH_WORDS, *HAM_TEXT.split()[:12]]
    junk = folder_of(tmp_path / "junk", drawn(words, 60))
    later = folder_of(tmp_path / "later", drawn(words, 40, seed=1))
    good = folder_of(tmp_path / "good", [HAM_TEXT, RECEIPT])
    before = flagged(site, later)
    said = postsift("train", site, f"--spam={junk}")
    assert "held-out mail: spam missed of 60" in said and "public good mail: ham flagged" in said
    assert "now current" in said
    assert flagged(site, later) > before and not flagged(site, good)
    name = StateFolder(tmp_path).current_name()
    assert postsift("sets", "list", site) == f"{name}  in use     60 spam from {junk}\n"

    assert f"set {name} is set aside" in postsift("model", "rollback", site)
    assert "restore a set" in postsift("train", site, status=1)
    postsift("sets", "restore", name, site)
    assert "0 ham and 60 spam" in postsift("train", site)
    assert "has learnt from it" in postsift("sets", "drop", name, site)
    assert postsift("sets", "list", site) == "" and not list(tmp_path.glob("training/*.gz"))
    assert "no training set" in postsift("sets", "restore", name, site, status=1)


def test_swapped_labels_stay_unused_until_the_admin_insists(trained, labelled, tmp_path):
    state = StateFolder(shutil.copytree(trained, tmp_path / "state"))
    site, first = f"--state={state.folder}", state.current_name()
    ham, spam = (option.partition("=")[2] for option in labelled[2:])
    assert "are swapped" in postsift("train", site, f"--ham={spam}", f"--spam={ham}")
    assert (state.current_name(), TrainingSets(state).in_use()) == (first, [first])
    second = state.model_names()[-1]
    postsift("model", "use", second, site)
    assert (state.current_name(), TrainingSets(state).in_use()) == (second, [first, second])


def add(models, state, model, name, sets):
    """With `sets` as None, the way that release 0.1.0 did."""
    if sets is None or name in sets:
        models.sets.add(name, packed(examples([name], True)))
    state.add_model(lambda folder: save_model(model, folder, 0, 1, sets), name)
    models.use(name)


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_rollback_passes_over_what_a_dropped_set_taught(databases, stand_in, is_recorded):
    with databases.shared() as shared:
        models = Models(databases.state, shared)
        for name in (FIRST, SECOND, THIRD):
            add(models, databases.state, stand_in, name, [name] if is_recorded else None)
        models.sets.mark(SECOND, Status.DROPPED)
        assert models.roll_back() == (FIRST, [THIRD], [SECOND])
        assert [each.extract.text for each in kept_examples(models.sets)] == [FIRST]


def test_undoing_a_retraining_keeps_the_sets(tmp_path, stand_in):
    state = StateFolder(tmp_path)
    models = Models(state, None)
    add(models, state, stand_in, FIRST, [FIRST])
    add(models, state, stand_in, SECOND, [FIRST])
    assert models.roll_back() == (FIRST, [], []) and models.sets.in_use() == [FIRST]


def test_hosts_share_their_sets_and_a_drop_reaches_each(tmp_path, postgres):
    states = [StateFolder.find(tmp_path / name, create=True) for name in ("one", "two")]
    for state, name in zip(states, (FIRST, SECOND), strict=True):
        (state.folder / "training").mkdir()
        (state.folder / f"training/{name}.jsonl.gz").write_bytes(packed(examples([name], True)))
    with Databases(states[0], postgres.new_database()).site() as shared:
        one, two = (TrainingSets(state, shared) for state in states)
        one.publish_all()
        assert [each.extract.text for each in kept_examples(two)] == [FIRST, SECOND]
        two.mark(FIRST, Status.DROPPED)
        one.publish_all()
        assert one.in_use() == two.in_use() == [SECOND]
        assert not list(tmp_path.glob("one/training/*.gz"))
        with pytest.raises(PostsiftError):
            two.read(FIRST)


def test_a_damaged_set_is_named_and_can_be_dropped(tmp_path):
    (tmp_path / "training").mkdir()
    (tmp_path / f"training/{FIRST}.jsonl.gz").write_bytes(b"\x1f\x8b cut")
    site = f"--state={tmp_path}"
    assert f"sets drop {FIRST}" in postsift("train", site, status=1)
    assert "cannot be read" in postsift("sets", "list", site)
    postsift("sets", "drop", FIRST, site)
    assert "nothing to train on" in postsift("train", site, status=1)
