"""A tour of the real daemon that needs no mail server."""
