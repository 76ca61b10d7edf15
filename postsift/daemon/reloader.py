"""The policy, model and corrections in force. The first two are kept in step with their files."""

import logging
import threading
from pathlib import Path

from postsift.engine.content import STARTER
from postsift.engine.content.model import Model
from postsift.engine.content.model_files import load_model
from postsift.engine.counters import Counters
from postsift.engine.errors import PostsiftError
from postsift.engine.feedback.feedback import Feedback
from postsift.engine.files import Stamp, stamp
from postsift.engine.policy.load import PolicyError, load_policy
from postsift.engine.settings.policy import Policy
from postsift.engine.store.databases import Databases

log = logging.getLogger(__name__)


class _Watch:
    """Reports a change once the files hold still, so that half a save is never read."""

    def __init__(self, files: tuple[Path, ...]) -> None:
        self._read = self._seen = self._stamps(files)

    def is_due(self) -> bool:
        before, self._seen = self._seen, self._stamps(tuple(self._read))
        return before == self._seen != self._read

    def mark_read(self, files: tuple[Path, ...]) -> None:
        # The stamps from before the read, so that a save during it is noticed.
        self._read = {file: self._seen.get(file, stamp(file)) for file in files}

    @staticmethod
    def _stamps(files: tuple[Path, ...]) -> dict[Path, Stamp]:
        return {file: stamp(file) for file in files}


class Reloader:
    def __init__(self, policy_path: Path | None, databases: Databases) -> None:
        self._policy_path = policy_path
        self.databases = databases
        self.state = state = databases.state
        self.feedback = Feedback()
        self.counters = Counters()
        self.counters.share_with_children()
        self._policy_watch = _Watch((policy_path,) if policy_path else ())
        self._model_watch = _Watch((state.pointer,))
        self.policy = self._written = load_policy(policy_path)
        self._joining = threading.Lock()
        self._policy_watch.mark_read(self.policy.files)
        self.model = self._soundest_model()

    def refresh(self, force: bool = False) -> None:
        """A policy or model that does not load is logged, and the last good one stays."""
        self.refresh_policy(force)
        self._refresh_model(force)

    def refresh_policy(self, force: bool = False) -> None:
        if self._policy_watch.is_due() or force:
            files = self.policy.files
            try:
                self._put_in_force(load_policy(self._policy_path))
                files = self.policy.files
                log.info("policy reloaded")
            except Exception as error:  # whatever is wrong with the files, filtering goes on
                files += error.files if isinstance(error, PolicyError) else ()
                for mistake in str(error).split("\n"):
                    log.error("the last good policy stays in force: %s", mistake)
            self._policy_watch.mark_read(files)

    def take(self, feedback: Feedback) -> None:
        before, self.feedback = self.feedback, feedback
        if feedback.listed is not before.listed:
            self._put_in_force()

    def _put_in_force(self, written: Policy | None = None) -> None:
        """The file and the database's list entries each change on a thread of their own."""
        with self._joining:
            self._written = written or self._written
            self.policy = self._written.with_listed(self.feedback.listed)

    def _soundest_model(self) -> Model:
        """The current model, or else the last sound one before it."""
        names = []
        try:
            names = self.state.names_in_use()
        except PostsiftError as error:
            log.error("the starter is used: %s", error)
        for name in names:
            try:
                return load_model(self.state.model_folder(name))
            except Exception as error:  # whatever is wrong with it, mail must be filtered
                log.error("the model before %s is used: %s", name, error)
        return load_model(STARTER)

    def _refresh_model(self, force: bool) -> None:
        if self._model_watch.is_due() or force:
            self._model_watch.mark_read((self.state.pointer,))
            try:
                if self.state.current_name() != self.model.name:
                    self.model = self.state.load_model()
                    log.info("model %s is now in use", self.model.name)
            except Exception as error:
                log.error("model %s stays in use: %s", self.model.name, error)
