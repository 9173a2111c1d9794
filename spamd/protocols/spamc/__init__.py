"""SpamAssassin's protocol: for spamc and Exim, and for our own commands on the local socket."""
