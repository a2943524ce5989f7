"""The journal, by which a handler that waits behaves as if it had never stopped."""
