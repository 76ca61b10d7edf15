"""Reads the settings of SpamAssassin and rspamd, and writes them into the policy."""
