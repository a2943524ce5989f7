"""The key, the message, and the documents that a store holds."""
