"""The one door for what an admin does. The command line and the console are thin over it.

Each part is imported on first use, since the checks, the store and training are slow to load.
"""

import logging
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from postsift.engine.errors import StoreError
from postsift.engine.state import StateFolder
from postsift.engine.store.databases import Databases

if TYPE_CHECKING:
    from postsift.engine.content.model import Model
    from postsift.engine.feedback.feedback import Feedback
    from postsift.engine.settings.policy import Policy
    from postsift.engine.site.access import Access
    from postsift.engine.site.accounts import SiteAccounts
    from postsift.engine.site.care import Care
    from postsift.engine.site.deeds import Deeds
    from postsift.engine.site.explaining import Explaining
    from postsift.engine.site.history import SiteHistory
    from postsift.engine.site.importing import Imported
    from postsift.engine.site.learning import Learning
    from postsift.engine.site.lists import SiteLists
    from postsift.engine.site.mailbox import Mailbox
    from postsift.engine.site.models import SiteModels
    from postsift.engine.site.quarantine import Quarantine
    from postsift.engine.site.statistics import Statistics
    from postsift.engine.site.training import Training
    from postsift.engine.store.audit import Actor

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Site:
    """A site as it stands now. The policy and the model are read once; make a new one to reread."""

    databases: Databases
    # None stands for the built-in policy.
    policy_file: Path | None = None

    @property
    def state(self) -> StateFolder:
        return self.databases.state

    @cached_property
    def policy(self) -> "Policy":
        from postsift.engine.policy.load import load_policy

        return load_policy(self.policy_file)

    @property
    def policy_in_force(self) -> "Policy":
        """With the list entries that are kept in the database."""
        return self.policy.with_listed(self.feedback.listed)

    @cached_property
    def model(self) -> "Model":
        return self.state.load_model()

    @cached_property
    def feedback(self) -> "Feedback":
        """From the shared database, or else from this host's copy."""
        from postsift.engine.feedback.feedback import Feedback

        databases = self.databases
        for connect in (databases.site_if_any, databases.local_if_any)[: 2 if databases.url else 1]:
            try:
                with connect(2) or nullcontext() as database:
                    if not database:
                        break
                    from postsift.engine.store.catching_up import caught_up

                    return caught_up(Feedback(), database)
            except StoreError as error:
                log.warning("corrections cannot be read from %s", error)
        return Feedback()

    @property
    def accounts(self) -> "SiteAccounts":
        from postsift.engine.site.accounts import SiteAccounts

        return SiteAccounts(self.databases)

    @property
    def care(self) -> "Care":
        from postsift.engine.site.care import Care

        return Care(self)

    @property
    def history(self) -> "SiteHistory":
        from postsift.engine.site.history import SiteHistory

        return SiteHistory(self)

    @property
    def learning(self) -> "Learning":
        from postsift.engine.site.learning import Learning

        return Learning(self)

    @property
    def lists(self) -> "SiteLists":
        from postsift.engine.site.lists import SiteLists

        return SiteLists(self)

    @property
    def models(self) -> "SiteModels":
        from postsift.engine.site.models import SiteModels

        return SiteModels(self.databases)

    @property
    def quarantine(self) -> "Quarantine":
        from postsift.engine.site.quarantine import Quarantine

        return Quarantine(self)

    @property
    def training(self) -> "Training":
        from postsift.engine.site.training import Training

        return Training(self)

    @cached_property
    def statistics(self) -> "Statistics":
        from postsift.engine.site.statistics import Statistics

        return Statistics(self)

    @property
    def explaining(self) -> "Explaining":
        from postsift.engine.site.explaining import Explaining

        return Explaining(self)

    @property
    def access(self) -> "Access":
        from postsift.engine.site.access import Access

        return Access(self)

    def carry_over(
        self, kind: str, path: Path, recipient: str, trusts_senders: bool, is_real: bool
    ) -> "Imported":
        from postsift.engine.site.importing import carry_over

        return carry_over(self, kind, path, recipient, trusts_senders, is_real)

    def mailbox_of(self, address: str) -> "Mailbox":
        from postsift.engine.site.mailbox import Mailbox

        return Mailbox(self, address)

    def deeds_of(self, actor: "Actor") -> "Deeds":
        from postsift.engine.site.deeds import Deeds

        return Deeds(self, actor)
