"""Measure the filter on labelled mail, through the code that serves."""
