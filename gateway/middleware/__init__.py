"""A middleware is an async callable that takes a message and the next handler."""

from .access import Access
from .chain import Next, Outcome
from .dedupe import DEFAULT_TTL, Dedupe

__all__ = ["DEFAULT_TTL", "Access", "Dedupe", "Next", "Outcome"]
