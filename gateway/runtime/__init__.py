"""Runs messages: the workers, what a handler is given, and upkeep."""
