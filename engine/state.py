"""The state folder: trained models, and the pointer to the current one."""

import calendar
import fcntl
import os
import re
import shutil
import struct
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from postsift.engine.content import STARTER
from postsift.engine.errors import PostsiftError
from postsift.engine.files import make_folder, read_text, sync_folder, write_atomically

if TYPE_CHECKING:
    from postsift.engine.content.model import Model

SYSTEM_STATE = Path("/var/lib/postsift")
_NAME = "%Y%m%d-%H%M%S"
_DRAFT = ".draft-"
# Linux's `struct flock`. These locks are apart from flock(2), which training takes on the folder.
_LOCK = struct.Struct("hhqqi4x")


@dataclass(frozen=True)
class StateFolder:
    folder: Path

    @classmethod
    def find(cls, named: Path | None, create: bool = False) -> "StateFolder":
        folder = named or (
            SYSTEM_STATE if SYSTEM_STATE.exists() else platformdirs.user_state_path("postsift")
        )
        if create:
            folder.mkdir(0o700, parents=True, exist_ok=True)
        elif named and not named.is_dir():
            raise PostsiftError(f"{named}: no such state folder")
        return cls(folder)

    @property
    def models(self) -> Path:
        return self.folder / "models"

    @property
    def pointer(self) -> Path:
        return self.models / "current"

    @property
    def replaced(self) -> Path:
        """It is there only while a restore exchanges the files, and holds the old ones."""
        return self.folder / ".restore" / "replaced"

    def mark_as_served(self) -> None:
        """Until this process and all its children have ended."""
        with suppress(OSError):  # a file system without locks must not keep mail unfiltered
            descriptor = os.open(self.folder, os.O_RDONLY)
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _LOCK.pack(fcntl.F_RDLCK, 0, 0, 0, 0))
        if os.path.exists(self.replaced):
            raise PostsiftError(
                f"{self.folder}: a restore is not finished; if it was stopped, run it again"
            )

    def is_served(self) -> bool:
        descriptor = os.open(self.folder, os.O_RDONLY)
        try:
            asked = _LOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0)
            found = _LOCK.unpack(fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, asked))
        finally:
            os.close(descriptor)
        return bool(found[0] != fcntl.F_UNLCK)

    def model_folder(self, name: str) -> Path:
        if name != STARTER.name and not is_model_name(name):
            raise PostsiftError(f"{self.pointer}: {name[:40]!r} is not the name of a model")
        return STARTER if name == STARTER.name else self.models / name

    def model_names(self) -> list[str]:
        return sorted(filter(is_model_name, (path.name for path in self.models.glob("*"))))

    def names_in_use(self) -> list[str]:
        """The current model, and then those that were before it."""
        try:
            if not self.pointer.exists():
                return [STARTER.name]
        except PermissionError as error:
            raise PostsiftError(
                f"{self.folder}: the state folder cannot be read; use sudo, or another --state"
            ) from error
        return read_text(self.pointer).split() or [""]

    def current_name(self) -> str:
        return self.names_in_use()[0]

    def load_model(self) -> "Model":
        return self.check_model(self.current_name())

    def check_model(self, name: str) -> "Model":
        # Imported late: most commands need no model, and so no numpy.
        from postsift.engine.content.model_files import load_model

        return load_model(self.model_folder(name))

    def add_model(self, write: Callable[[Path], None], name: str = "") -> str:
        """The model appears whole under its name, or not at all."""
        make_folder(self.models)
        draft = Path(tempfile.mkdtemp(prefix=_DRAFT, dir=self.models))
        try:
            draft.chmod(0o755)
            make_folder(draft)
            write(draft)
            name = name or new_name(self.models)
            if not (self.models / name).exists():  # the daemon may have fetched it meanwhile
                os.rename(draft, self.models / name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        sync_folder(self.models)
        return name

    def use_models(self, names: list[str]) -> None:
        self.check_model(names[0])
        make_folder(self.models)
        write_atomically(self.pointer, "".join(f"{name}\n" for name in names).encode())

    def remove_model(self, name: str) -> None:
        shutil.rmtree(self.models / name, ignore_errors=True)

    def remove_drafts(self) -> None:
        """What a crash left behind."""
        for draft in self.models.glob(f"{_DRAFT}*"):
            self.remove_model(draft.name)


def is_model_name(name: str) -> bool:
    return bool(re.fullmatch(r"\d{8}-\d{6}", name))


def time_of(name: str) -> float:
    return calendar.timegm(time.strptime(name, _NAME)) if is_model_name(name) else 0.0


def new_name(folder: Path) -> str:
    """The time in UTC, so that names sort by age."""
    while any(folder.glob((name := time.strftime(_NAME, time.gmtime())) + "*")):
        time.sleep(0.2)
    return name
