import os
from pathlib import Path

import pytest
from hypothesis import settings

from postsift.engine.checks.corrections import quorum_of
from postsift.engine.content import STARTER
from postsift.engine.content.model_files import load_model
from postsift.engine.evaluation.pupil import Pupil
from postsift.engine.feedback.feedback import NO_FEEDBACK
from postsift.engine.policy.load import parse_policy
from postsift.engine.scan import scan
from postsift.engine.state import StateFolder
from postsift.engine.store.databases import Databases
from postsift.engine.store.examining import examined
from postsift.engine.verdict import Envelope
from tests.rigs.common import NO_DNS, NO_SMTP, open_folder, postsift
from tests.rigs.daemon import Daemon
from tests.rigs.mail import VERIFIER, write_mbox
from tests.rigs.servers import Postgres
from tests.rigs.stand_in import install_stand_in

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def usual_site(tmp_path_factory):
    """The site that commands use, in place of any that is installed on this machine."""
    folder = tmp_path_factory.mktemp("site")
    install_stand_in(folder)
    Daemon.usual_models = folder / "models"
    (folder / "policy.toml").write_text(NO_DNS + NO_SMTP)
    os.environ.update(POSTSIFT_DATABASE="", POSTSIFT_SPAMD="", POSTSIFT_METRICS="")
    os.environ.update(POSTSIFT_STATE=str(folder), POSTSIFT_POLICY=str(folder / "policy.toml"))
    return folder


@pytest.fixture
def folder():
    with open_folder() as path:
        yield path


@pytest.fixture(scope="session")
def starter():
    return load_model(STARTER)


@pytest.fixture(scope="session")
def stand_in(usual_site):
    return StateFolder(usual_site).load_model()


@pytest.fixture(scope="session")
def judge(stand_in, tmp_path_factory):
    path = tmp_path_factory.mktemp("judge") / "policy.toml"

    def judge(raw, policy="", feedback=NO_FEEDBACK, model=stand_in, **envelope):
        return scan(Envelope(**envelope), raw, parse_policy(policy + NO_DNS, path), model, feedback)

    return judge


@pytest.fixture(scope="session")
def labelled(tmp_path_factory):
    """Options that name training mail, and later mail of the same kinds."""
    folder = tmp_path_factory.mktemp("mail")
    names = ("ham", False, 0), ("spam", True, 0), ("test-ham", False, 1), ("test-spam", True, 1)
    return [f"--{n}={write_mbox(folder / f'{n}.mbox', 150, s, seed)}" for n, s, seed in names]


@pytest.fixture(scope="session")
def trained(tmp_path_factory, labelled):
    state = tmp_path_factory.mktemp("trained")
    postsift("train", "--no-starter", f"--state={state}", *labelled[:2])
    return state


@pytest.fixture(scope="session")
def postgres():
    with open_folder() as path, Postgres(path, "-cfsync=off") as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def databases(request, tmp_path):
    is_shared = request.param == "postgres"
    url = request.getfixturevalue("postgres").new_database() if is_shared else None
    return Databases(StateFolder(tmp_path), url)


@pytest.fixture(scope="session")
def taught(stand_in):
    def taught(*lessons, policy=""):
        """Each lesson is a message, its label and who says so."""
        policy = parse_policy(policy + VERIFIER, Path())
        pupil = Pupil(stand_in, quorum_of(policy))
        pupil.learn(
            (examined(raw, policy, stand_in).lesson, is_spam, user)
            for raw, is_spam, user in lessons
        )
        return pupil.feedback

    return taught
