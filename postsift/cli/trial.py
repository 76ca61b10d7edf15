"""Keeps the commands that are trials away from an installed site."""

import os

import click

from postsift.cli import options


def trial_environment() -> dict[str, str]:
    """An empty variable also overrides its line in the service's file."""
    names = (*os.environ, *options.service_environment())
    return {**os.environ, **{n: "" for n in names if n.startswith(("POSTSIFT_", "NOTIFY_SOCKET"))}}


def is_site_in_force() -> bool:
    """Whether the default daemon would be a site's, and not one that the user started to try."""
    from postsift.engine.state import SYSTEM_STATE

    if any(map(options.site_setting, ("database", "listen"))):
        return True
    if any(map(os.path.isdir, options.SOCKET_FOLDERS)):
        return True
    return not is_typed("state") and (bool(options.site_setting("state")) or SYSTEM_STATE.exists())


def is_typed(setting: str) -> bool:
    """Whether the command line itself gives it."""
    return setting in click.get_current_context().meta
