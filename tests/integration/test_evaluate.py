import html
import json
import os
import re
import shutil
import subprocess
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from postsift.engine.content.extract import Extract
from postsift.engine.evaluation import metrics, trials
from postsift.engine.training.examples import Example
from tests.rigs.common import NO_DNS, postsift, require
from tests.rigs.mail import SPAM_WORDS, gtube, mail

HOSTILE = '<script>document.title="owned"</script><img src="http://127.0.0.1:9/x">'


def evaluate(*options):
    return [json.loads(line) for line in postsift("evaluate", "--json", *options).splitlines()]


@given(st.lists(st.integers(0, 9), min_size=1), st.lists(st.integers(0, 9), min_size=1))
def test_the_error_agrees_with_scikit_learn(ham, spam):
    scores, is_spam = np.array(ham + spam, float), np.arange(len(ham + spam)) >= len(ham)
    value, low, high = metrics.roc_error(scores, is_spam)
    assert value == pytest.approx(100 * (1 - roc_auc_score(is_spam, scores)), abs=1e-9)
    assert 0 <= low <= value + 1e-9 and value - 1e-9 <= high <= 100 + 1e-9


def test_the_errors_interval_covers_the_truth():
    random, is_spam = np.random.default_rng(0), np.arange(400) >= 200
    truth = 7.865  # two unit normals whose means are 2 apart
    found = [metrics.roc_error(random.normal(2 * is_spam), is_spam) for _ in range(400)]
    assert 0.92 < np.mean([low <= truth <= high for _, low, high in found]) < 0.98


@pytest.mark.parametrize("hits", [0, 7, 50])
def test_shares_have_wilsons_interval(hits):
    expected = binomtest(hits, 50).proportion_ci(method="wilson")
    assert metrics.share(hits, 50)[1:] == pytest.approx(tuple(expected), abs=1e-4)


def test_spam_caught_within_a_budget_of_ham():
    scores, is_spam = np.array([*range(200), 150, 197, 197.5, 300]), np.arange(204) >= 200
    found = metrics.figures(scores, scores > 198, is_spam)
    assert (found["caught_at_0"], found["caught_at_0.1"], found["caught_at_1"]) == (0.25, None, 0.5)
    assert (found["precision"], found["recall"]) == (0.5, 0.25)
    assert "too little ham" in found["notes"][0]


def test_splits():
    examples = [Example(Extract("", ""), n % 2 == 1, 1000 - n) for n in range(40)]
    ((training, test),) = trials.time_split(examples)
    assert (list(test), list(training)) == (list(range(12)), list(range(12, 40)))
    folds = [list(test) for _, test in trials.fold_splits(examples, 4, 0)]
    assert sorted(row for fold in folds for row in fold) == list(range(40))
    assert folds == [list(test) for _, test in trials.fold_splits(examples, 4, 0)]
    assert folds != [list(test) for _, test in trials.fold_splits(examples, 4, 1)]


def test_the_score_evaluated_is_the_score_served(trained, labelled):
    paths = [option.partition("=")[2] for option in labelled[2:]]
    lines = postsift("check", "--json", f"--state={trained}", *paths).splitlines()
    served = np.array([json.loads(line)["score"] for line in lines])
    (current,) = evaluate(f"--state={trained}", *labelled[2:])
    (cascade,) = evaluate(*labelled, "--model=cascade")
    for found in (current, cascade):
        assert found["policy"]["spam_caught"] == (served[150:] >= 5).sum()
        assert found["roc_error"] == metrics.roc_error(served, np.arange(300) >= 150).value
        for cost in found["thresholds"]:
            assert cost["ham_flagged"] == (served[:150] >= cost["points"]).sum()
            assert cost["spam_missed"] == (served[150:] < cost["points"]).sum()
    assert (current["model"], current["accuracy"]) == ("current", cascade["accuracy"])


def test_the_policy_leads(labelled, tmp_path):
    rule = '[[rules]]\nname = "HOLD"\nsubject = "hold me"\naction = "quarantine"'
    (tmp_path / "p.toml").write_text(f"actions = {{ tag = 2, reject = 9 }}\n{rule}{NO_DNS}")
    (tmp_path / "held.eml").write_bytes(mail(subject="hold me"))
    (tmp_path / "gtube.eml").write_bytes(gtube())
    ham, spam = (option.partition("=")[2] for option in labelled[:2])
    paths = {"ham": [ham, tmp_path / "held.eml"], "spam": [spam, tmp_path / "gtube.eml"]}
    policy = f"--policy={tmp_path}/p.toml"
    options = [policy, *(f"--{kind}={path}" for kind in paths for path in paths[kind])]
    (found,) = evaluate(*options)
    assert list(found)[:2] == ["model", "policy"]
    assert found["policy"]["thresholds"] == {"tag": 2, "reject": 9}
    for kind in paths:
        lines = postsift("check", "--json", policy, *paths[kind]).splitlines()
        served = Counter(json.loads(line)["action"] for line in lines)
        assert +Counter(found["policy"][kind]) == served
    flagged = found["policy"]["ham_flagged"]
    assert flagged == 151 - found["policy"]["ham"]["accept"] >= 1
    assert found["policy"]["ham_share"][0] == flagged / 151
    printed = postsift("evaluate", *options, f"--report={tmp_path}/r.html")
    title = "What your policy does: tag at 2, reject at 9 points"
    assert printed.splitlines()[2].startswith(title)
    assert (tmp_path / "r.html").read_text().split("<caption>")[1].startswith(title)


def test_training_mail_is_pointed_out(trained, labelled):
    assert "300 of these were training mail" in postsift(
        "evaluate", f"--state={trained}", *labelled[:2]
    )


def test_folds_test_each_row_once(tmp_path):
    rows = [f"{n % 2},{'win prize' if n % 2 else 'see notes'} {n // 4}" for n in range(40)]
    (tmp_path / "t.csv").write_text("\n".join(rows))
    for options, count in (([], 40), (["--distinct"], 20), (["--by-time"], 12)):
        (found,) = evaluate(f"--table={tmp_path}/t.csv", "--model=nb", *options)
        assert (sum(found["confusion"].values()), found["accuracy"]) == (count, 1.0)
    assert "a test part has" in postsift(
        "evaluate", f"--table={tmp_path}/t.csv", "--model=nb", "--folds=30", status=1
    )


def test_the_report_in_a_browser(labelled, tmp_path):
    browser = require(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    (tmp_path / "<b>.eml").write_bytes(mail(" ".join(SPAM_WORDS) + HOSTILE * 900, subject=HOSTILE))
    page = tmp_path / "report.html"
    options = [
        "--model=nb",
        "--model=cascade",
        f"--test-ham={tmp_path}/<b>.eml",
        f"--report={page}",
    ]
    assert "Accuracy" in postsift("evaluate", *labelled, *options)
    assert page.stat().st_mode & 0o077 == 0
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --dump-dom --enable-logging=stderr"
    ).split() + ["--no-sandbox"] * (os.geteuid() == 0)
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path}/profile"]
    shown = subprocess.run(
        [browser, *flags, page.as_uri()], capture_output=True, text=True, timeout=120
    )
    dom = shown.stdout
    assert "<title>postsift evaluation</title>" in dom and "<script" not in dom
    assert html.escape(HOSTILE, quote=False) in dom and "&lt;b&gt;.eml" in dom
    assert re.findall(r'<\w+ [^<>]*(?:src|href)="(\w+)', dom) == ["data"] * 3
    assert "rgba(255,160,0,1.00)" in dom and "After preprocessing" in dom
    assert "Content Security Policy" not in shown.stderr
