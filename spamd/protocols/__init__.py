"""Thin adapters between mail servers and the one filtering pipeline."""
