"""postsift summary"""

import click

from postsift.cli import options
from postsift.engine.errors import PostsiftError


@click.command()
@click.option("--send", is_flag=True, help="Mail it now to the policy's summary.to.")
@options.site_options
def summary(send: bool) -> None:
    """Sum up the last seven days. With summary.to in the policy, the daemon mails this weekly."""
    from postsift.engine.settings.summary import SummarySettings
    from postsift.engine.site.summary import Summary

    site = options.current_site(create=True)
    if not send:
        click.echo(Summary(site, site.policy).compose()[1], nl=False)
    elif to := site.policy[SummarySettings].to:
        Summary(site, site.policy).send(to)
        click.echo(f"Sent to {to}.")
    else:
        raise PostsiftError('nobody is to get it; set to = "ADDRESS" under [summary] in the policy')
