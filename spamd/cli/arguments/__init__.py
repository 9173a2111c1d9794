"""The syntax of each command. Imports nothing slow, so that help is instant."""
