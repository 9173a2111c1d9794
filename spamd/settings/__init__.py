"""The settings: their names, defaults and validation."""
