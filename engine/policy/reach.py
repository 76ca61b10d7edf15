"""Finds list entries that cover far more than an admin is likely to mean."""

from postsift.engine.lists import domains
from postsift.engine.mail.addresses import organisation
from postsift.engine.networks import Network, is_loopback, is_public
from postsift.engine.origin.globs import fixed_domain, is_glob
from postsift.engine.origin.lists import Key, keys_for
from postsift.engine.settings.policy import Policy
from postsift.engine.settings.site import SiteSettings

# The shortest IPv4 and IPv6 prefixes that pass. Public block lists hold wide networks.
_WIDEST_BLOCKED, _WIDEST_TRUSTED = (9, 17), (16, 32)
_SITE_NETWORK_BITS = 8


def own_entries(policy: Policy) -> set[str]:
    """The entries that would cover the site's senders, as far as the policy reveals them."""
    names = [*policy.overrides, *([organisation(policy.host)] if "." in policy.host else [])]
    site = policy[SiteSettings]
    names += [*site.domains, *(f"*.{domain}" for domain in site.domains)]
    return {key for name in names for key in keys_for(name if "@" in name else f"@{name}")}


def overreach(name: str, key: Key, own: set[str]) -> str:
    """What is wrong with an entry of the list `name`, as the rest of a sentence, or nothing."""
    if isinstance(key, Network):
        return _of_network(name, key)
    if is_glob(key):
        return "" if name == "block" else _of_allowed_glob(fixed_domain(key))
    domain = key.removeprefix("*.")
    if "@" not in key and organisation(f"a.{domain}") == f"a.{domain}":
        if key == domain:
            return "is a public suffix, and matches none of the domains under it"
        return "covers a whole public suffix, whose domains have many unrelated owners"
    if key in domains("free-mail"):
        effect = "refuses all of its users" if name == "block" else "lets spammers past every check"
        return f"is a free-mail host, where anyone can get an address: it {effect}; list addresses"
    if key in own and name == "block":
        return "covers your own senders: their mail is refused unless they log in to send it"
    if key in own and name == "allow_unverified":
        return "covers your own senders, whose addresses are often forged; use allow"
    return ""


def _of_allowed_glob(fixed: str) -> str:
    if fixed in domains("free-mail"):
        return "is at a free-mail host, where anyone can get an address that it covers"
    child = fixed.replace("*", "a")
    if not fixed or (fixed.startswith("*") and organisation(child) == child):
        return "covers domains that anyone can register; end it in a domain of the sender's"
    return ""


def _of_network(name: str, network: Network) -> str:
    family, bits = ("IPv4", 32) if network.is_v4 else ("IPv6", 128)
    free_bits = 128 - network.prefix
    if free_bits == bits:
        return f"covers every {family} client"
    first, last = Network(network.address), Network(network.address + (1 << free_bits) - 1)
    if name == "block" and is_loopback(first):
        return "covers this machine: mail that it submits or hands back is refused"
    if not is_public(first) and not is_public(last):
        is_cut_off = name == "block" and free_bits >= _SITE_NETWORK_BITS
        return "is private: it refuses mail from your own network" if is_cut_off else ""
    widest = (_WIDEST_BLOCKED if name == "block" else _WIDEST_TRUSTED)[not network.is_v4]
    if bits - free_bits >= widest:
        return ""
    size = f"{1 << free_bits:,} addresses" if network.is_v4 else "many providers"
    return f"is very wide: it covers {size}"
