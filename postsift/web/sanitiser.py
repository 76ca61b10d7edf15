"""Run as a program: HTML from mail goes in, and comes out able to run, fetch and open nothing."""

import resource
import sys

import nh3

_MOST_MEMORY, _MOST_OUTPUT = 500_000_000, 3_000_000
_TAGS = (
    "a abbr b big blockquote br caption center cite code dd del div dl dt em font h1 h2 h3 h4 h5 "
    "h6 hr i img ins li ol p pre q s small span strike strong sub sup table tbody td tfoot th "
    "thead tr tt u ul"
).split()
_ATTRIBUTES = (
    "align alt bgcolor border cellpadding cellspacing color colspan dir face height rowspan size "
    "style valign width"
).split()
# None of these can name an address, or hide anything for good.
_STYLES = (
    "background-color border border-bottom border-collapse border-radius border-top color "
    "font-family font-size font-style font-weight line-height margin margin-bottom margin-top "
    "max-width padding padding-bottom padding-left padding-right padding-top text-align "
    "text-decoration vertical-align width"
).split()

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (_MOST_MEMORY, _MOST_MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    clean = nh3.clean(
        sys.stdin.buffer.read().decode(),
        tags=set(_TAGS),
        clean_content_tags={"script", "style", "title"},
        attributes={"*": set(_ATTRIBUTES)},
        filter_style_properties=set(_STYLES),
        link_rel=None,
    )
    sys.stdout.buffer.write(clean[:_MOST_OUTPUT].encode())
