"""Lessons in, a published model out."""
