"""The way in: webhook or long connection, then access, then dedupe."""
