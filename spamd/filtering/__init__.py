"""The pipeline: a message in, verdicts and header edits out."""
