"""What an operator can do, shared by the commands and the console."""
