"""SpamAssassin's spamd protocol, for spamc, Exim and Dovecot's Sieve scripts."""
