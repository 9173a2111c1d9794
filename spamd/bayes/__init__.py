"""Tokens, scorers and the model. No sockets, no SQL."""
