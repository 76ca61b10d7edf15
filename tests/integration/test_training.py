import json
import shutil

import numpy as np
import pytest
import torch

from postsift.engine.content.extract import Extract
from postsift.engine.content.fast import FastTier
from postsift.engine.content.features import WORDS, features
from postsift.engine.content.model_files import load_model, save_model
from postsift.engine.state import StateFolder
from postsift.engine.store.training_sets import TrainingSets
from postsift.engine.training import calibrate, svm
from postsift.engine.training.cascade import train_cascade
from postsift.engine.training.data import TrainingSet
from postsift.engine.training.examples import Example, Inputs, kept_examples
from postsift.engine.training.export import export
from postsift.engine.training.lstm import Network, pad
from tests.rigs.common import postsift
from tests.rigs.mail import HAM_TEXT, SPAM_TEXT, write_mbox


def paths(options):
    return [option.partition("=")[2] for option in options]


def scores(state, *mail):
    lines = postsift("check", "--json", f"--state={state}", *mail).splitlines()
    return [json.loads(line) for line in lines]


@pytest.fixture(scope="module")
def data(labelled):
    ham, spam = paths(labelled[:2])
    return TrainingSet.by_time(list(Inputs([ham], [spam]).read()))


@pytest.fixture(scope="module")
def model(data):
    return train_cascade(data).model


def test_a_trained_model_judges_later_mail(trained, labelled):
    ham, spam = (scores(trained, path) for path in paths(labelled[2:]))
    assert np.mean([found["action"] == "tag" for found in ham]) < 0.03
    assert np.mean([found["action"] == "tag" for found in spam]) > 0.7
    assert 0 < np.mean([found["stage"] == "lstm" for found in ham + spam]) < 0.15


def test_training_is_repeatable_and_saving_loses_nothing(model, data, trained, tmp_path):
    save_model(model, tmp_path, 1, 1)
    for other in (load_model(tmp_path), StateFolder(trained).load_model()):
        assert [other.score(each) for each in data.mail] == [
            model.score(each) for each in data.mail
        ]


def test_the_served_svm_is_the_trained_svm(model, data, monkeypatch):
    tier = model.fast[0]
    placed = [tier.eigenmap.place(tier.words.document(each.block(WORDS))) for each in data.mail]
    svm_data, rows = (
        svm.SvmData(data, np.array(placed), np.ones(8, np.float32)),
        np.arange(len(data.mail)),
    )
    fitted = svm_data.fit(rows)
    mixed = fitted.mixed_with(svm_data.bayes_like(fitted, rows), 0.3)
    served = FastTier(
        mixed.table(), tier.words, tier.eigenmap, mixed.coordinate_weights(), mixed.bias
    )
    whole, expected = svm_data.margins(rows, fitted, mixed)
    assert [served.margin(each) for each in data.mail] == pytest.approx(expected, abs=0.01)
    monkeypatch.setattr(svm, "_CHUNK", 100)
    assert svm_data.margins(rows, svm_data.fit(rows))[0] == pytest.approx(whole, abs=0.1)


def test_the_served_lstm_is_the_trained_lstm(model, data):
    network = Network(model.fast[0].words).eval()
    served = export(network)
    for each in data.mail[:5]:
        with torch.no_grad():
            expected = network(*pad([network.words.rows(each.sequence)])).item()
        log_odds, attention = served.read(each.sequence)
        assert log_odds == pytest.approx(expected, abs=1e-4)
        assert (len(attention), attention.sum()) == (len(each.sequence), pytest.approx(1))


def test_folds_follow_time_and_keep_near_duplicates_together():
    texts = [" ".join(f"w{n}x{k}" for k in range(30)) for n in range(50)]
    texts[0], texts[48] = SPAM_TEXT + " one", SPAM_TEXT + " two"
    examples = [Example(Extract("", t), n % 2 == 0, 1000 - n) for n, t in enumerate(texts)]
    folds = TrainingSet.by_time(examples).folds
    assert folds[0] == folds[48] == 0
    assert list(folds[1::2]) == sorted(folds[1::2], reverse=True)


def test_mislabelled_ham_does_not_ruin_the_threshold():
    random = np.random.default_rng(0)
    margins = np.concatenate([random.normal(-1, 0.3, 5000), random.normal(1.2, 0.3, 5000)])
    is_spam = np.arange(10_000) >= 5000
    assert 0.0005 < np.mean(margins[:5000] > calibrate.tag_margin(margins, is_spam)) < 0.004
    is_spam[-50:] = False
    assert calibrate.tag_margin(margins, is_spam) < 0.6


@pytest.mark.parametrize("on_starter", [False, True])
def test_retraining_uses_the_kept_mail_and_the_same_base(trained, tmp_path, on_starter):
    state = StateFolder(shutil.copytree(trained, tmp_path / "state"))
    if on_starter:
        state.use_models(["starter"])
    assert len(kept_examples(TrainingSets(state))) == 300
    assert "150 ham and 150 spam" in postsift("train", f"--state={state.folder}")
    model = state.load_model()
    assert len(model.fast) == (3 if on_starter else 1)
    assert model.name not in ("starter", StateFolder(trained).current_name())
    ham, spam = (model.score(features(Extract("", t))).points for t in (HAM_TEXT, SPAM_TEXT))
    assert ham < spam


@pytest.mark.parametrize("texts", [["a", "b", "c", "d"], ["!", "!", "?", "?"]])
def test_the_smallest_set_trains(tmp_path, texts):
    rows = "".join(f"{n // 2},{text}\n" for n, text in enumerate(texts))
    (tmp_path / "t.csv").write_text(rows)
    postsift("train", f"--state={tmp_path}/new/state", "--table", tmp_path / "t.csv")
    (name,) = StateFolder(tmp_path / "new/state").model_names()
    postsift("model", "use", name, f"--state={tmp_path}/new/state")
    (found,) = scores(tmp_path / "new/state", tmp_path / "t.csv")
    assert found["stage"] in ("svm", "lstm") and np.isfinite(found["score"])


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("", "nothing to train on"),
        ("--ham=box", "there is no spam"),
        ("--no-starter --spam=box", "there is no ham"),
        ("--ham=box --spam=missing", "missing: no such file"),
        ("--ham=box --spam=empty", "empty: holds no mail"),
        ("--ham=box --spam=box", "both ham (box:1) and spam (box:1)"),
        ("--ham=box --spam=cut.gz", "cut.gz: cannot be read"),
    ],
)
def test_bad_input_names_the_cause(tmp_path, monkeypatch, options, complaint):
    monkeypatch.chdir(tmp_path)
    write_mbox(tmp_path / "box", 5, False)
    (tmp_path / "empty").touch()
    (tmp_path / "cut.gz").write_bytes(b"\x1f\x8b\x08\0\0\0")
    assert complaint in postsift("train", "--state=state", *options.split(), status=1)
    assert not (tmp_path / "state/models").exists()


def test_a_failed_write_leaves_the_old_model(model, trained, tmp_path, monkeypatch):
    state = StateFolder(shutil.copytree(trained, tmp_path / "state"))
    before = sorted(state.models.iterdir())
    monkeypatch.setattr("os.fsync", lambda descriptor: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        state.add_model(lambda folder: save_model(model, folder, 1, 1))
    assert sorted(state.models.iterdir()) == before


def test_a_missing_state_folder_is_an_error(tmp_path):
    assert "no such state folder" in postsift("check", f"--state={tmp_path}/no", "-", status=1)
