"""The record of past verdicts."""
