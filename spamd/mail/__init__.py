"""Message bytes: their text, their identity and edits to their header."""
