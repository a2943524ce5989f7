"""Takes work from the store and does it: runs, replies and upkeep."""
