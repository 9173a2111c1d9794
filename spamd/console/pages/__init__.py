"""The pages of the console. Each calls the operations that the commands call."""
